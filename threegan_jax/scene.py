"""`Scene`, the pytree that every stage takes and returns. Arrays are NHWC float32, with images in [0, 1]."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from threegan_jax import classes
from threegan_jax.prior.blending import Copies


class PriorState(struct.PyTreeNode):
    """The repeat prior's K copies of each image, and their current blend. h = H / CELL and w = W / CELL."""

    copies: Copies  # batched
    logits: Array  # (B, 2, K, h, w); selects the copies for color (index 0) and for detail (index 1)
    weights: Array  # (B, K, H, W); each copy's fraction of the blend's detail
    blend: Array  # (B, H, W, 3); the image, with the blended copies on hidden pixels
    color_delta: Array  # (B, H, W, 3); the color under the detail logits, minus that under the color logits
    quality: Array  # (B, H, W, 3); the features of `blending.compute_blend_quality`


class Controls(struct.PyTreeNode):
    """Inference-time adjustments of the `default` stages' logits. Training does not use them."""

    copy_bias: ArrayLike  # (B, K); added to the prior's logits, to select another variant of the fill
    class_penalty: ArrayLike  # (B,); subtracted where a copy would mix building, roof, sky and ground
    excluded_classes: ArrayLike  # (B, COUNT) bool; the classes that the label stage must not predict


class Scene(struct.PyTreeNode):
    """A batch of masked images. An optional field is None until a stage sets it."""

    image: Array  # (B, H, W, 3); zero on hidden pixels until the texture stage
    hole: Array  # (B, H, W, 1); 1 on the pixels to fill
    unusable: Array  # (B, H, W, 1); 1 on pixels that are neither filled nor copied, such as foliage
    labels: Array  # (B, H, W, COUNT) class probabilities; all zero on unlabelled pixels
    layout: Array  # (B, H, W, 1); 1 on hidden pixels whose labels the caller fixed
    controls: Controls | None = None
    prior: PriorState | None = None
    votes: Array | None = None  # (B, H, W, COUNT); the copies' labels, averaged with the prior's weights
    edges: Array | None = None  # (B, H, W, 1); completed edge probabilities
    fidelity: Array | None = None  # (B,); the weight of the pixel loss relative to the perceptual losses
    raw: Array | None = None  # (B, H, W, C); the latest generated image, before compositing
    logits: Array | None = None  # (B, H, W, C); the latest edge or class logits
    predicted_error: Array | None = None  # (B, H, W, 1); the absolute error that the texture stage predicts
    object_logits: Array | None = None  # (B, H, W, OBJECT_COUNT), from a segmenter with an object head

    @property
    def hidden(self) -> Array:
        """(B, H, W, 1): the union of `hole` and `unusable`. The networks complete all of it."""
        return jnp.maximum(self.hole, self.unusable)

    @property
    def blend(self) -> Array | None:
        """(B, H, W, 3): `prior.blend`, or None in a model that does not use the prior."""
        return None if self.prior is None else self.prior.blend


def one_hot(ids: ArrayLike) -> Array:
    """Encodes (...) class `ids` as (..., COUNT) probabilities. An unlabelled pixel is all zero."""
    return jax.nn.one_hot(ids, classes.COUNT)


def mask_inputs(
    image: ArrayLike,
    hole: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    unusable: ArrayLike | None = None,
    layout: ArrayLike | None = None,
) -> Scene:
    """Builds the input of the first stage. All callers use it, so no hidden value reaches a network.

    Args:
        image: (B, H, W, 3) in [0, 1].
        hole: (B, H, W, 1), 1 on the pixels to fill.
        labels: (B, H, W) class ids, read on visible pixels only.
        unusable: (B, H, W, 1), 1 on further pixels to hide.
        layout: (B, H, W) class ids, read on hidden pixels only.

    Returns:
        A scene in which `image` and `labels` are zeroed on hidden pixels, and `layout` replaces the latter.
    """
    hole = jnp.asarray(hole, jnp.float32)
    unusable = jnp.zeros_like(hole) if unusable is None else jnp.asarray(unusable, jnp.float32) * (1 - hole)
    hidden = hole + unusable > 0
    unlabelled = jnp.full(hole.shape[:-1], classes.UNLABELLED)
    visible_labels, layout_labels = (one_hot(unlabelled if ids is None else ids) for ids in (labels, layout))
    return Scene(
        image=jnp.where(hidden, 0.0, jnp.asarray(image, jnp.float32)),
        hole=hole,
        unusable=unusable,
        labels=jnp.where(hidden, layout_labels, visible_labels),
        layout=layout_labels.sum(-1, keepdims=True) * hidden,
    )
