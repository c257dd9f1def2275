"""Losses on the activations of the frozen VGG. Losses on the same image share one forward pass."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from threegan_jax.errors import get_choice
from threegan_jax.losses.inputs import LossInputs, Term
from threegan_jax.losses.pixels import distance, picture_mean, unweighted

FIRST_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")  # the paper's; VGG-16 has them too


def perceptual(inputs: LossInputs, *, layers: Sequence[str] = FIRST_LAYERS, on: str = "raw") -> Term:
    """Returns the sum over `layers` of the mean absolute difference from the target's activations.

    Args:
        inputs: the loss inputs.
        layers: VGG layer names, such as "relu3_1".
        on: the image to compare: "raw", "composite", or "hole" for raw × mask.
    """
    pairs = _compute_activations(inputs, layers, on)
    return unweighted(jnp.stack([picture_mean(distance(a, b)) for a, b in pairs]).sum(0))


def style(inputs: LossInputs, *, layers: Sequence[str] = FIRST_LAYERS, on: str = "raw") -> Term:
    """Returns eq. 8: `perceptual`, between the Gram matrices of the activations."""
    pairs = _compute_activations(inputs, layers, on)
    return unweighted(jnp.stack([picture_mean(distance(gram(a), gram(b))) for a, b in pairs]).sum(0))


def gram(x: Array) -> Array:
    """Returns the (B, C, C) float32 Gram matrices of (B, H, W, C) `x`, divided by H · W · C."""
    rows = x.reshape(len(x), -1, x.shape[-1])
    return jnp.einsum("bnc,bnd->bcd", rows, rows, preferred_element_type=jnp.float32) / x[0].size


def _compute_activations(inputs: LossInputs, layers: Sequence[str], on: str) -> list[tuple[Array, Array]]:
    images = {
        "raw": (inputs.raw, inputs.truth),
        "composite": (inputs.composite, inputs.truth),
        "hole": (inputs.raw * inputs.mask, inputs.truth * inputs.mask),
    }
    output_features, target_features = map(inputs.features, get_choice("value of on", on, images))
    return [(get_choice("VGG layer", name, output_features), target_features[name]) for name in layers]
