"""Confines the effect of a layout to the regions where it differs from the model's own labels."""

from dataclasses import replace

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.inference.frames.canvas import Canvas, sample_view
from threegan_jax.inference.geometry import dilate_square, gaussian_blur, label_components
from threegan_jax.inference.prediction import Prediction, predict
from threegan_jax.inference.rendering.layout import ELEMENTS, enforce_layout
from threegan_jax.inference.rendering.patches import Patch
from threegan_jax.inference.snapshot import Model
from threegan_jax.ops.filters import CELL
from threegan_jax.scene import Controls

EDIT_RADIUS = 10  # frame pixels around an edit that are predicted again
FEATHER_SIGMA = 2.0


def apply_layout(
    canvas: Canvas, model: Model, unedited: Prediction, controls: Controls
) -> tuple[Prediction, list[Patch]]:
    """Predicts again with `canvas.layout`, and keeps the result near the edits.

    Args:
        canvas: the canvas, with its layout.
        model: the model.
        unedited: the prediction without the layout.
        controls: the controls of that prediction.

    Returns:
        The merged prediction, which is `unedited` if the layout equals its labels, and the pasted patches.
    """
    if canvas.layout is None:
        return unedited, []
    frame, ids = unedited.view.frame, unedited.class_ids
    core = frame.core.slices
    # The comparison is at full resolution, where an unedited layout equals the labels exactly.
    layout, edited = canvas.layout[core], np.zeros_like(canvas.hole)
    edited[core] = canvas.hole[core] & (layout != classes.UNLABELLED)
    edited[core] &= layout != frame.upsample(ids, frame.core, cv2.INTER_NEAREST)
    if not edited.any():
        return unedited, []

    view = sample_view(canvas, frame)
    region = frame.downsample(edited) > 0
    # An element that an edit touches is predicted again as a whole.
    components, (overlaps,) = label_components(
        np.isin(ids, ELEMENTS) | np.isin(view.layout, ELEMENTS), region
    )
    region |= (overlaps > 0)[components] & (components > 0)
    region = dilate_square(region, EDIT_RADIUS)

    prediction = predict(model, view, controls)
    output, patches = prediction.output, list[Patch]()
    if prediction.scene.prior is not None:
        local_view = replace(view, layout=np.where(region, view.layout, np.uint8(classes.UNLABELLED)))
        output, patches = enforce_layout(local_view, output, prediction.scene)
    for patch in patches:
        region |= dilate_square(patch.weight > 0.1, 3)
    return _merge_predictions(unedited, replace(prediction, output=output), region), patches


def _merge_predictions(outer: Prediction, inner: Prediction, region: np.ndarray) -> Prediction:
    """Returns `inner` within the (h, w) boolean `region`, and `outer` elsewhere."""
    weight = gaussian_blur(region, FEATHER_SIGMA)[..., None]
    fields = {
        name: np.where(region[..., None], getattr(inner.scene, name), getattr(outer.scene, name))
        for name in ("labels", "edges")
        if getattr(inner.scene, name) is not None
    }
    scene = inner.scene.replace(**fields)
    if scene.prior is not None and outer.scene.prior is not None:  # both have the same copies
        logits = np.where(region[::CELL, ::CELL], scene.prior.logits, outer.scene.prior.logits)
        scene = scene.replace(prior=scene.prior.replace(logits=logits))
    output = outer.output + weight * (inner.output - outer.output)
    return Prediction(inner.view, scene, output, outer.raw + weight * (inner.raw - outer.raw))
