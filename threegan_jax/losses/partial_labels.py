"""The segmenter's losses. Labels are partial: each stands for the classes that `Batch.meanings` allows."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from threegan_jax import classes
from threegan_jax.batch import Batch
from threegan_jax.errors import InputError
from threegan_jax.losses.inputs import LossInputs, Term
from threegan_jax.losses.pixels import masked_mean

IS_VEGETATION = np.arange(classes.COUNT) == classes.VEGETATION


def get_allowed_classes(batch: Batch) -> Array:
    """Returns (B, H, W, COUNT) bool: the classes that each pixel may belong to."""
    rows = jnp.minimum(batch.labels, classes.COUNT)
    return jax.vmap(lambda meanings, row: meanings[row])(batch.meanings, rows)


def has_vegetation_labels(batch: Batch) -> Array:
    """Returns (B, 1, 1) bool: false for a set that labels a tree as the wall behind it."""
    return ~batch.meanings[:, classes.WALL, classes.VEGETATION, None, None]


def _compute_nll(logits: Array, class_weights: Array) -> Array:
    """Returns −log Σ class_weights · softmax(logits), as (B, H, W, 1)."""
    allowed_logits = jnp.where(class_weights > 0, logits + jnp.log(jnp.maximum(class_weights, 1e-9)), -1e9)
    return nn.logsumexp(logits, -1, keepdims=True) - nn.logsumexp(allowed_logits, -1, keepdims=True)


def partial_cross_entropy(inputs: LossInputs, other_meanings: float = 1.0) -> Term:
    """−log of the total probability of the classes that each visible pixel's label allows.

    In a set without vegetation labels, vegetation is allowed everywhere and would minimize this loss. There
    the probabilities are conditioned on "not vegetation", and `unmarked_vegetation` covers that class.

    Args:
        inputs: Its `logits` are (B, H, W, COUNT).
        other_meanings: The weight of the allowed classes other than the label itself. Below 1, a wall that
            may be a roof does not drift towards roof.

    Returns:
        A value and a weight per example, both (B,).
    """
    assert inputs.logits is not None
    allowed = get_allowed_classes(inputs.batch)
    unlabelled = (inputs.batch.labels == classes.UNLABELLED)[..., None]
    class_weights = allowed * jnp.where((inputs.truth > 0) | unlabelled, 1.0, other_meanings)
    excluded = IS_VEGETATION & (inputs.truth == 0) & ~has_vegetation_labels(inputs.batch)[..., None]
    logits = jnp.where(excluded, -1e9, inputs.logits)
    informative = ~(unlabelled & allowed.all(-1, keepdims=True))
    return masked_mean(_compute_nll(logits, class_weights), inputs.mask * informative)


def unmarked_vegetation(inputs: LossInputs, sure: float = 0.6, block: int = 8) -> Term:
    """−log(1 − p(vegetation)) in the sets without vegetation labels, which contain few trees.

    Confident predictions are exempt, so that those trees are not trained as wall. Delay this loss with
    `start`, until the network has learned vegetation from the other sets.

    Args:
        inputs: Its `logits` are (B, H, W, COUNT).
        sure: A block whose mean probability of vegetation exceeds this is exempt, with its neighbors.
        block: The side of a block, in pixels.

    Returns:
        A value and a weight per example, both (B,).
    """
    assert inputs.logits is not None
    probability = jax.lax.stop_gradient(inputs.raw[..., classes.VEGETATION, None])
    # Pasted trees are labelled, so they exempt no neighbors.
    marked = inputs.truth[..., classes.VEGETATION, None]
    probability = nn.avg_pool(probability * (1 - marked), (block, block), (block, block))
    exempt = nn.max_pool(probability, (3, 3), padding="SAME").repeat(block, 1).repeat(block, 2) > sure
    # These photos are mostly façade. Exempting most of one would make predicting only vegetation optimal.
    exempt &= exempt.mean((1, 2), keepdims=True) < 0.5
    cost = jnp.where(exempt, 0.0, _compute_nll(inputs.logits, 1.0 - IS_VEGETATION))
    return masked_mean(cost, inputs.mask * (1 - marked) * ~has_vegetation_labels(inputs.batch)[..., None])


def get_object_targets(batch: Batch) -> Array:
    """Returns (B, H, W) object ids, UNLABELLED where unknown. Pasted vegetation occludes any object."""
    if batch.objects is None:
        return jnp.full_like(batch.labels, classes.UNLABELLED)
    occluded = (batch.labels == classes.VEGETATION) & (batch.objects != classes.UNLABELLED)
    return jnp.where(occluded, classes.NO_OBJECT, batch.objects)


def _get_object_terms(inputs: LossInputs) -> tuple[Array, Array, Array]:
    """Returns the object logits, the one-hot targets, and the (B, H, W, 1) mask of pixels with a target."""
    if inputs.scene.object_logits is None:
        raise InputError("an object loss requires model.objects=True; set that, or the loss's weight to 0")
    targets = jax.nn.one_hot(get_object_targets(inputs.batch), classes.OBJECT_COUNT)
    return inputs.scene.object_logits, targets, inputs.mask * targets.sum(-1, keepdims=True)


def object_cross_entropy(
    inputs: LossInputs, class_weights: Sequence[float] = (1, 1, 1, 1, 1), negative_weight: float = 1.0
) -> Term:
    """Cross-entropy of the object head, on the visible pixels that have an object label.

    Args:
        inputs: Its scene has `object_logits` (B, H, W, OBJECT_COUNT).
        class_weights: A factor for each of `classes.OBJECT_NAMES`.
        negative_weight: The weight of examples with no labelled object. Most come from façade sets, which
            label the wall behind a car or a pole.

    Returns:
        A value and a weight per example, both (B,).
    """
    logits, targets, valid = _get_object_terms(inputs)
    nll = -(targets * jnp.array(class_weights) * nn.log_softmax(logits)).sum(-1, keepdims=True)
    has_object = targets[..., classes.NO_OBJECT + 1 :].any((1, 2, 3), keepdims=True)
    return masked_mean(nll, valid * jnp.where(has_object, 1.0, negative_weight))


def object_jaccard(inputs: LossInputs, smoothing: float = 64.0) -> Term:
    """1 − soft IoU, averaged over the object classes present in each example, whatever their area.

    Args:
        inputs: Its scene has `object_logits` (B, H, W, OBJECT_COUNT).
        smoothing: An area in pixels. It bounds the gradient, and down-weights objects smaller than it.

    Returns:
        A value and a weight per example, both (B,).
    """
    logits, targets, valid = _get_object_terms(inputs)
    predicted, targets = ((x * valid)[..., classes.NO_OBJECT + 1 :] for x in (nn.softmax(logits), targets))
    intersection, area = (predicted * targets).sum((1, 2)), targets.sum((1, 2))
    union = predicted.sum((1, 2)) + area - intersection
    presence = area / (area + smoothing)
    weight = presence.sum(-1)
    losses = (union - intersection) / (union + smoothing)
    return Term((presence * losses).sum(-1) / jnp.maximum(weight, 1e-6), weight)
