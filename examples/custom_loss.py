"""A generator loss of your own: the fill should have as much contrast as the truth.

    threegan train --config examples/custom_loss.py --workdir runs/contrast

It is logged as `loss/contrast`. To train on real photos, build on `default` in place of `smoke`.
"""

import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from threegan_jax.configs import smoke
from threegan_jax.losses.inputs import LossInputs, Term
from threegan_jax.training.config import loss_config


def contrast(inputs: LossInputs, reach: int = 1) -> Term:
    """Compares the differences between pixels `reach` apart, inside the hole."""

    def compute_gradient(image: Array) -> Array:
        return jnp.abs(image[:, :, reach:] - image[:, :, :-reach]).mean(-1, keepdims=True)

    mask = inputs.mask[:, :, reach:]
    error = jnp.abs(compute_gradient(inputs.composite) - compute_gradient(inputs.truth)) * mask
    area = mask.sum((1, 2, 3))
    # Weighting each example by its hole's area makes the loss a mean over all hidden pixels of the batch.
    return Term(value=error.sum((1, 2, 3)) / jnp.maximum(area, 1), weight=area)


def get_config() -> ConfigDict:
    config = smoke.get_config()
    config.order = "texture"
    config.stages.texture.losses.contrast = loss_config(contrast, 0.5, reach=2)
    return config
