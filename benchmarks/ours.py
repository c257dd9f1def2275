"""The workloads of speed.py: the real chain and the real training step, on procedural façades."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from threegan_jax.batch import Batch
from threegan_jax.datasets import open_source
from threegan_jax.datasets.options import Options
from threegan_jax.inference.chain import SEGMENTER, run_chain
from threegan_jax.inference.snapshot import Model, make_model
from threegan_jax.networks import vgg
from threegan_jax.ops import backend
from threegan_jax.scene import mask_inputs
from threegan_jax.stages import build_stage
from threegan_jax.training.config_file import load_config
from threegan_jax.training.devices import Devices
from threegan_jax.training.loop import train_step_with_host_status
from threegan_jax.training.task import Frozen, initial_state, make_task

type Workload = tuple[Callable[[], object], Callable[[], object], dict[str, Any]]  # dispatch, wait, metadata


def make_chain_workload(preset: str, batch: int, dtype: str) -> Workload:
    """The preset's prior and three generators, with labels given."""
    examples = _make_examples(batch)
    model = _make_random_model(preset, ("edges", "labels", "texture"), examples)
    scene = jax.jit(mask_inputs)(examples.image, examples.hole, examples.labels)
    latest, run = None, backend.jit(functools.partial(run_chain, dtype=np.dtype(dtype)))

    def start() -> None:
        nonlocal latest
        latest = run(model, scene)

    return start, lambda: jax.block_until_ready(latest), _get_metadata(batch)


def make_step_workload(preset: str, batch: int | None, dtype: str) -> Workload:
    """On one device, half way through the budget. The batch is the preset's unless one is given."""
    config = load_config(preset)
    stage = config.stages.texture
    stage.batch = batch or stage.batch
    task, devices = make_task("texture", stage, np.dtype(dtype)), Devices(jax.devices()[:1])
    examples = _make_examples(stage.batch)
    earlier = tuple(name for name in config.order.split(",")[:-1] if name != SEGMENTER)
    frozen = Frozen(
        _make_random_vgg(stage.vgg) if stage.vgg else None,
        _make_random_model(preset, earlier, examples) if stage.on_earlier else None,
    )
    state = devices.replicate(initial_state(task, frozen, jax.tree.map(lambda x: x[:1], examples), 0))
    inputs = devices.replicate(frozen), devices.split((examples, np.float32([[0.5, 0, 0]])))
    step = devices.compile(functools.partial(train_step_with_host_status, task), donate=True)
    compiled = step.lower(state, *inputs).compile()

    def start() -> None:
        nonlocal state
        state, _ = compiled(state, *inputs)

    metadata = _get_metadata(stage.batch) | {"flops": compiled.cost_analysis()["flops"]}
    return start, lambda: jax.block_until_ready(state), metadata


def _get_metadata(batch: int) -> dict[str, Any]:
    return {"batch": batch, "device": jax.devices()[0].device_kind, "library": f"jax {jax.__version__}"}


def _make_examples(count: int) -> Batch:
    return open_source("procedural", None, 0).validation(Options(size=256), count)


def _make_random_model(preset: str, names: tuple[str, ...], examples: Batch) -> Model:
    """Small random weights, which cost the same time as trained ones."""
    stages, random = load_config(preset).stages, np.random.default_rng(0)
    architectures = {name: stages[name].model.to_dict() for name in names}
    scene = jax.eval_shape(mask_inputs, examples.image, examples.hole)
    shapes = {
        name: jax.eval_shape(build_stage(architecture).generator.init, jax.random.key(0), scene)
        for name, architecture in architectures.items()
    }
    variables = jax.tree.map(lambda x: random.normal(0, 0.02, x.shape).astype(x.dtype), shapes)
    return make_model(architectures, jax.device_put(variables))


def _make_random_vgg(repository: str) -> vgg.VggWeights:
    random, blocks, input_width = np.random.default_rng(0), [], 3
    for depth, width in zip(vgg.DEPTHS[repository], vgg.WIDTHS, strict=True):
        blocks.append([])
        for _ in range(depth):
            kernel = random.normal(0, (2 / 9 / input_width) ** 0.5, (3, 3, input_width, width))
            blocks[-1].append((np.float32(kernel), np.zeros(width, np.float32)))
            input_width = width
    return blocks
