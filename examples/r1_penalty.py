"""A critic loss of your own: the R1 penalty (Mescheder et al. 2018) on its gradient at real images.

    threegan train --config examples/r1_penalty.py --workdir runs/r1

It is logged as `critic_loss/r1`.
"""

import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from threegan_jax.configs import smoke
from threegan_jax.losses.inputs import LossInputs, Term
from threegan_jax.training.config import loss_config


def r1(inputs: LossInputs) -> Term:
    def sum_logits(images: Array) -> Array:
        # The critic scores each image independently, so the sum's gradient is the per-image gradient.
        return sum(logits.mean((1, 2, 3)).sum() for logits in inputs.critic(images).logits)

    penalty = jnp.square(jax.grad(sum_logits)(inputs.truth)).sum((1, 2, 3)) / 2
    return Term(value=penalty, weight=jnp.ones_like(penalty))


def get_config() -> ConfigDict:
    config = smoke.get_config()
    config.order = "texture"
    config.stages.texture.critic_losses.r1 = loss_config(r1, 10)
    return config
