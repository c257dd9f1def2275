"""The partial convolutions baseline, on the paper's data and budget. See docs/paper.md.

threegan train --config partial_conv --data data/facades --workdir runs/partial_conv
"""

import jax.numpy as jnp
import optax
from jax import Array
from ml_collections import ConfigDict

from threegan_jax.configs.paper import published_stage
from threegan_jax.losses import features, pixels
from threegan_jax.networks.partial_conv import WIDTHS
from threegan_jax.stages.partial_conv import SECOND_PHASE
from threegan_jax.training.config import loss_config, optimizer_config, run_config

LAYERS = ("pool1", "pool2", "pool3")


def two_phases(progress: Array) -> Array:
    """2e-4, then 5e-5."""
    return jnp.where(progress >= SECOND_PHASE, 0.25, 1.0)


def get_config() -> ConfigDict:
    losses = {
        "valid": loss_config(pixels.masked_l1, 1, over="visible", per="picture"),
        "hole": loss_config(pixels.masked_l1, 6, over="hole", per="picture"),
        "total_variation": loss_config(pixels.total_variation, 0.1),
    }
    for image in "raw", "composite":
        losses[f"perceptual_{image}"] = loss_config(features.perceptual, 0.05, layers=LAYERS, on=image)
        losses[f"style_{image}"] = loss_config(features.style, 120, layers=LAYERS, on=image)
    return run_config(
        texture=published_stage(
            {"kind": "partial_conv", "widths": WIDTHS},
            batch=6,
            losses=losses,
            vgg="timm/vgg16.tv_in1k",
            optimizer=optimizer_config(optax.adam, 2e-4, schedule=two_phases),
        )
    )
