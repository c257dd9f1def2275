"""Pixelwise losses. All reduce in float32, and an example with an empty mask has zero weight."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from threegan_jax.errors import InputError, get_choice
from threegan_jax.losses.inputs import LossInputs, Term


def picture_mean(x: Array) -> Array:
    """Returns the (B,) float32 mean of each example of (B, ...) `x`."""
    return x.astype(jnp.float32).mean(tuple(range(1, x.ndim)))


def distance(a: Array, b: Array) -> Array:
    """Returns |a − b| in float32. Raises ValueError if the shapes differ, rather than broadcasting."""
    if a.shape != b.shape:
        raise ValueError(f"cannot compare arrays of shapes {a.shape} and {b.shape}")
    difference = a.astype(jnp.float32) - b.astype(jnp.float32)
    return difference * jnp.sign(difference)  # unlike `abs`, this has a zero gradient where a == b


def unweighted(value: Array) -> Term:
    """Returns a term with the (B,) `value` and a weight of 1 for each example."""
    return Term(value, jnp.ones_like(value))


def masked_mean(x: Array, mask: Array) -> Term:
    """Averages `x` over `mask`.

    Args:
        x: (B, h, w, C).
        mask: (B, H, W, 1), which is resized to h × w.

    Returns:
        Each example's mean, weighted by its masked fraction.
    """
    pooled = _resize_mask(mask.astype(jnp.float32), *x.shape[1:3])
    return _make_ratio_term(picture_mean(x * pooled), picture_mean(pooled))


def masked_l1(inputs: LossInputs, *, over: str = "hole", per: str = "hole") -> Term:
    """Returns the absolute error of `inputs.raw`. The paper's eq. 5 is over="picture", per="hole".

    Args:
        inputs: the loss inputs.
        over: the region over which the error is summed: "hole", "visible" or "picture".
        per: the region by whose area the sum is divided.
    """
    mask = inputs.mask.astype(jnp.float32)
    regions = {"hole": mask, "visible": 1 - mask, "picture": jnp.ones_like(mask)}
    error = distance(inputs.raw, inputs.truth) * get_choice("region", over, regions)
    return _make_ratio_term(picture_mean(error), picture_mean(get_choice("region", per, regions)))


def cross_entropy(inputs: LossInputs, *, class_weights: Sequence[float] | None = None) -> Term:
    """Returns the cross-entropy of `inputs.logits` over the mask, without pixels whose truth is all zero.

    Args:
        inputs: the loss inputs. One channel uses a sigmoid, and more use a softmax.
        class_weights: a weight per class for a weighted mean; (absent, present) for one channel.
    """
    if inputs.logits is None or inputs.logits.shape != inputs.truth.shape:
        raise InputError(f"cross_entropy needs a stage that gives logits of shape {inputs.truth.shape}")
    logits, truth = inputs.logits.astype(jnp.float32), inputs.truth.astype(jnp.float32)
    if logits.shape[-1] == 1:
        log_probabilities = jax.nn.log_sigmoid(jnp.concatenate([-logits, logits], -1))
        truth = jnp.concatenate([1 - truth, truth], -1)
    else:
        log_probabilities = jax.nn.log_softmax(logits)
    if class_weights is not None:
        if len(class_weights) != truth.shape[-1]:
            raise InputError(f"class_weights must have {truth.shape[-1]} entries, got {len(class_weights)}")
        truth *= jnp.array(class_weights, jnp.float32)
    truth *= inputs.mask
    nll = -truth * jnp.where(truth > 0, log_probabilities, 0)  # an excluded class may have a logit of −∞
    return _make_ratio_term(picture_mean(nll.sum(-1)), picture_mean(truth.sum(-1)))


def total_variation(inputs: LossInputs) -> Term:
    """Returns the composite's total variation in the mask dilated by 1 pixel, per element of the image."""
    x = inputs.composite
    dilated = jax.lax.reduce_window(
        inputs.mask.astype(jnp.float32), -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 1, 1, 1), "SAME"
    )
    vertical = distance(x[:, 1:], x[:, :-1]) * dilated[:, 1:] * dilated[:, :-1]
    horizontal = distance(x[:, :, 1:], x[:, :, :-1]) * dilated[:, :, 1:] * dilated[:, :, :-1]
    return unweighted((vertical.sum((1, 2, 3)) + horizontal.sum((1, 2, 3))) / x[0].size)


def _make_ratio_term(total: Array, fraction: Array) -> Term:
    """Returns a term that reduces to Σ total / Σ fraction over the global batch."""
    return Term(jnp.where(fraction > 0, total / jnp.where(fraction > 0, fraction, 1), 0), fraction)


def _resize_mask(mask: Array, height: int, width: int) -> Array:
    batch_size, rows, columns, _ = mask.shape
    if rows % height or columns % width:  # such as a PatchGAN's 30 × 30 logits
        return jax.image.resize(mask, (batch_size, height, width, 1), "linear")
    return mask.reshape(batch_size, height, rows // height, width, columns // width, 1).mean((2, 4))
