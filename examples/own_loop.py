"""A training loop of your own around the pure step. It uses every device, and writes a snapshot.

python examples/own_loop.py runs/own-snapshot
"""

import sys

from threegan_jax.configs import smoke
from threegan_jax.datasets import open_source
from threegan_jax.datasets.options import Options
from threegan_jax.inference.snapshot import make_model, save_model
from threegan_jax.training.devices import Devices
from threegan_jax.training.step import train_step
from threegan_jax.training.task import Frozen, initial_state, make_task


def main(output: str, steps: int = 20) -> None:
    config = smoke.get_config().stages.texture
    task, frozen, devices = make_task("texture", config), Frozen(), Devices()
    source = open_source("procedural", None, seed=0)
    batches = source.batches(task.name, Options(**config.data), 0, devices.rows(config.batch))

    state = devices.replicate(initial_state(task, frozen, next(batches), seed=0))
    step = devices.compile(lambda state, progress, batch: train_step(task, state, frozen, batch, progress))
    for step_index in range(steps):
        state, metrics = step(state, step_index / steps, devices.split(next(batches)))
        print(step_index, *(f"{name}={x.compute():.4f}" for name, x in metrics.items() if "loss" in name))

    save_model(make_model({"texture": config.model.to_dict()}, {"texture": state.averaged}), output)


if __name__ == "__main__":
    main(sys.argv[1])
