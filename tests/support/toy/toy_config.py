"""Two toy stages, the second on the first one's output. Loading this file registers the kind "toy"."""

import optax
from toy_stage import build_toy_stage

from threegan_jax import register_stage
from threegan_jax.losses import adversarial, pixels
from threegan_jax.training.config import loss_config, optimizer_config, run_config, stage_config

register_stage("toy", build_toy_stage)


def make_stage_config(**fields):
    return stage_config(
        {"kind": "toy", "width": 4},
        data={"size": 32},
        batch=5,
        steps=12,
        validations=3,
        validation_count=7,
        losses={
            "l1": loss_config(pixels.masked_l1, 1),
            "adversarial": loss_config(adversarial.generator_loss, 0.1, start=0.2, masked=True),
        },
        critic_losses={"critic": loss_config(adversarial.critic_loss, 1)},
        optimizer=optimizer_config(optax.adam, 1e-2, schedule=optax.linear_schedule(1.0, 0.5, 1), clip=1.0),
        critic_optimizer=optimizer_config(optax.adam, 1e-2),
        **fields,
    )


def get_config():
    config = run_config(edges=make_stage_config(), texture=make_stage_config(on_earlier=True))
    config.update(source="procedural", log_every=2)
    return config
