"""The confidence of a fill: an estimate of its LPIPS per hidden pixel, mapped to [0, 1].

All features are computed at normalised exposure, so the brightness of the photo does not affect them.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from threegan_jax import classes
from threegan_jax.inference.geometry import dilate_square, gaussian_blur
from threegan_jax.inference.prediction import Prediction
from threegan_jax.ops import backend, filters
from threegan_jax.prior import blending
from threegan_jax.scene import Scene
from threegan_jax.stages.prior import get_prior_state

# A linear model of the log LPIPS per hidden pixel, fitted to validation façades and street photos.
COEFFICIENTS = {"log_relative_error": 0.84, "log_contrast": 0.46, "log_sharpness": -0.38, "foliage": 1.85}
HALF_CONFIDENCE_LPIPS = 0.5
POOR_CONFIDENCE = 0.35  # a fill below this gets a note
UNCOVERED_ERROR = 0.24  # the absolute error that is expected where no copy is valid
CONTEXT_RADIUS, FOLIAGE_RADIUS = 16, 6  # frame pixels around the hole


def compute_confidence(prediction: Prediction, labels: np.ndarray | None) -> float:
    """Estimates how good a fill looks.

    Args:
        prediction: the fill of one frame.
        labels: (H, W) class ids of the whole photo, which locate the vegetation that remains.

    Returns:
        A value in [0, 1]. It is 0.5 at an estimate of HALF_CONFIDENCE_LPIPS, and 0 if nothing is visible.
    """
    if prediction.view.hidden.all():
        return 0.0
    if not prediction.view.hole.any():  # the hole is much smaller than a frame pixel
        return 1.0
    features = compute_features(prediction, labels)
    lpips = math.exp(sum(COEFFICIENTS[name] * value for name, value in features.items()))
    return math.pow(0.5, (lpips / HALF_CONFIDENCE_LPIPS) ** 2)


def compute_features(prediction: Prediction, labels: np.ndarray | None) -> dict[str, float]:
    """Returns the value of each feature in COEFFICIENTS, for the arguments of `compute_confidence`."""
    scene, view = prediction.scene, prediction.view
    if scene.predicted_error is None:
        error = np.asarray(_compute_copy_disagreement(scene))
    else:
        error = np.asarray(scene.predicted_error)[0, ..., 0]
    grey = np.asarray(scene.image)[0].mean(-1)
    detail = np.abs(grey - gaussian_blur(grey, 4))
    contrast = gaussian_blur(detail, 6)[view.hole]
    context = dilate_square(view.hole, CONTEXT_RADIUS) & ~view.hidden
    context_detail = detail[context if context.any() else ~view.hidden].mean()
    return {
        "log_relative_error": float(np.log(error[view.hole] / (contrast + 0.01) + 1e-3).mean()),
        "log_contrast": math.log(contrast.mean() + 0.005),
        "log_sharpness": math.log((detail[view.hole].mean() + 1e-3) / (context_detail + 1e-3)),
        "foliage": _measure_foliage(prediction, labels),
    }


def _measure_foliage(prediction: Prediction, labels: np.ndarray | None) -> float:
    """Returns the vegetation fraction around the hole, plus the excess of leaf colors in and around it."""
    view = prediction.view
    near = dilate_square(view.hole, FOLIAGE_RADIUS)

    def get_fraction(mask: np.ndarray, region: np.ndarray) -> float:
        return float(mask[region].mean()) if region.any() else 0.0

    if labels is None:
        return 0.0
    labelled = get_fraction(view.frame.sample_ids(labels) == classes.VEGETATION, near & ~view.hole)
    # Leaves that the segmenter missed are labelled as building. The distant wall discounts green paint.
    red, green, blue = np.moveaxis(np.asarray(prediction.scene.image)[0], -1, 0)
    is_green = (green - blue > 0.1) & (green - red > 0.02)
    building = np.isin(prediction.class_ids, classes.BUILDING)
    excess = get_fraction(is_green, building & near) - get_fraction(is_green, building & ~near)
    return labelled + max(excess, 0.0)


@backend.jit
def _compute_copy_disagreement(scene: Scene) -> Array:
    """Returns the (H, W) distance of the best copies from the fill, for models that predict no error."""
    copies = jax.tree.map(lambda x: x[0], get_prior_state(scene).copies)
    cell_weights = jax.nn.softmax(blending.compute_prior_logits(copies)[0], 0) * copies.visible_fraction
    weights = filters.upsample(cell_weights / (cell_weights.sum(0) + 0.01))
    fill = jnp.moveaxis(scene.image[0], -1, 0)

    def compute_distance(weight: Array, colors: Array, detail: Array) -> Array:
        return weight * jnp.abs(filters.upsample(colors) + detail - fill).mean(0)

    total = filters.sum_copies(compute_distance, weights, copies.colors + copies.offset, copies.detail)
    return total + (1 - weights.sum(0)) * UNCOVERED_ERROR
