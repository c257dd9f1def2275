"""The repeat prior as a stage with no weights, and its batched operations for the `default` stages."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from threegan_jax import classes
from threegan_jax.ops import filters
from threegan_jax.prior import blending
from threegan_jax.prior.blending import Copies
from threegan_jax.scene import PriorState, Scene
from threegan_jax.stages import inputs
from threegan_jax.stages.stage import Stage

BIAS_SCALES = (1.0, 3.0)  # of `Controls.copy_bias`, for color and detail: the ratio of their temperatures
CLASS_GROUPS = (
    (classes.WALL, classes.DOOR, classes.WINDOW, classes.RAILING),
    (classes.ROOF,),
    (classes.SKY,),
    (classes.OTHER,),
)


def get_prior_state(scene: Scene) -> PriorState:
    """Returns `scene.prior`, or computes it if no earlier stage has."""
    if scene.prior is not None:
        return scene.prior
    copies = jax.vmap(blending.find_copies)(
        jnp.moveaxis(scene.image, -1, 1), scene.hidden[..., 0], scene.hole[..., 0]
    )
    logits = jax.vmap(blending.compute_prior_logits)(copies)
    if scene.controls is not None:
        bias = jnp.asarray(scene.controls.copy_bias)
        logits += bias[:, None, :, None, None] * jnp.array(BIAS_SCALES)[:, None, None, None]
    return make_prior_state(scene, copies, logits)


def make_prior_state(scene: Scene, copies: Copies, logits: Array) -> PriorState:
    """Blends the batched `copies` by (B, 2, K, h, w) `logits` into the hidden pixels of `scene`."""
    weights = jax.vmap(blending.compute_blend_weights)(copies, logits)
    blend, color_delta = (
        jnp.moveaxis(x, 1, -1) for x in jax.vmap(blending.blend_copies)(copies, logits, weights)
    )
    quality = jax.vmap(blending.compute_blend_quality)(*jax.lax.stop_gradient((copies, logits)))
    return PriorState(
        copies=copies,
        logits=logits,
        weights=weights,
        blend=jnp.where(scene.hidden > 0, blend, scene.image),
        color_delta=color_delta * scene.hidden,
        quality=jnp.moveaxis(quality, 1, -1),
    )


def average_over_copies(state: PriorState, values: Array, encode: Callable[[Array], Array]) -> Array:
    """Averages a function of each copy's values with `state.weights`. No gradient flows through it.

    Args:
        state: the prior's state.
        values: (B, K, H, W), as from `shift_by_copies`.
        encode: maps one copy's (H, W) values to (C, H, W).

    Returns:
        (B, H, W, C).
    """
    weighted_sum = functools.partial(filters.sum_copies, lambda weight, x: weight * encode(x))
    return jnp.moveaxis(jax.vmap(weighted_sum)(*jax.lax.stop_gradient((state.weights, values))), 1, -1)


def shift_by_copies(copies: Copies, values: Array) -> Array:
    """Shifts (B, H, W) `values` by `copies.transforms` to (B, K, H, W)."""
    return jax.vmap(filters.shift)(values, copies.transforms)


def shift_class_ids(copies: Copies, labels: Array) -> Array:
    """Shifts (B, H, W, COUNT) `labels` to (B, K, H, W) int8: the argmax plus 1, or 0 if unlabelled."""
    ids = jnp.where(labels.max(-1) > 0, labels.argmax(-1) + 1, 0)
    return shift_by_copies(copies, ids.astype(jnp.int8))


def compute_class_conflicts(copies: Copies, source_labels: Array, labels: Array) -> Array:
    """Computes the probability that a copy's source and its target are in different CLASS_GROUPS.

    Args:
        copies: batched copies.
        source_labels: (B, H, W, COUNT) labels of the pixels that are copied.
        labels: (B, H, W, COUNT) completed labels.

    Returns:
        (B, K, h, w), zero where the source or the target is unlabelled.
    """
    source, target = (
        filters.pool(jnp.stack([sum(x[..., i] for i in group) for group in CLASS_GROUPS], 1))
        for x in (source_labels, labels)
    )
    source = jax.vmap(filters.shift)(source, filters.round_to_cells(copies.transforms))
    return (source * (target.sum(1, keepdims=True) - target)[:, None]).sum(2)


def encode_blend(state: PriorState, hidden: Array) -> Array:
    """Returns (B, H, W, 7) network inputs: the centred blend, `hidden` (B, H, W, 1) and the blend quality."""
    return jnp.concatenate([4 * state.blend - 2, hidden, state.quality * hidden], -1)


class Prior(nn.Module):
    """Fills the image with the prior's blend."""

    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        state = get_prior_state(scene)
        return scene.replace(prior=state, image=jnp.clip(state.blend, 0, 1), raw=state.blend)


def build(dtype: DTypeLike) -> Stage:
    """Builds the stage of kind "prior", which always computes in float32."""
    return inputs.make_texture_stage(Prior())
