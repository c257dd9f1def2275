"""Fills the hole of a canvas frame by frame: predict, render, and record the intermediate results."""

import contextlib
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.inference.confidence import POOR_CONFIDENCE, compute_confidence
from threegan_jax.inference.frames.canvas import Canvas, sample_view
from threegan_jax.inference.frames.margins import hide_margin
from threegan_jax.inference.frames.planning import plan_frames
from threegan_jax.inference.geometry import is_pixel_aligned
from threegan_jax.inference.layout_edits import apply_layout
from threegan_jax.inference.prediction import Prediction, make_controls, predict, select_plane
from threegan_jax.inference.rendering.compositing import render_fill, resize_fill
from threegan_jax.inference.rendering.patches import overlay_patches, select_patches
from threegan_jax.inference.snapshot import Model
from threegan_jax.inference.wall_mode import hide_non_wall
from threegan_jax.scene import Controls

MIN_RENDER_SCALE = 0.5  # below this `Frame.scale`, the networks' output has all the detail of the photo


@dataclass
class Steps:
    """The stages' outputs at the photo's size. Outside the frames they equal the input, or are zero."""

    raw: np.ndarray
    labels: np.ndarray | None = None
    edges: np.ndarray | None = None
    confidence: float = 0.0
    notes: list[str] = field(default_factory=list)


def fill(
    canvas: Canvas,
    model: Model,
    *,
    variant: int = 0,
    wall: bool = False,
    rectify: bool = True,
    render: bool = True,
) -> Steps:
    """Fills `canvas.hole` in `canvas.image`, in place.

    Args:
        canvas: from `make_canvas`.
        model: the model.
        variant: 0 for the most probable fill. Another value seeds a different selection of copies.
        wall: whether the image is one wall, so that sky, roof and ground are neither copied nor completed.
        rectify: False to ablate the prediction in the wall's plane.
        render: False to ablate the full-resolution renderer, and resize the networks' output.

    Returns:
        The intermediate results, the confidence, and notes for the user.
    """
    steps = Steps(canvas.image.copy())
    with hide_margin(canvas), hide_non_wall(canvas) if wall else contextlib.nullcontext():
        uses_prior = _fill_frames(canvas, model, steps, make_controls(variant, wall), rectify, render)
    if variant and not uses_prior:
        steps.notes.append(f"variant={variant} has no effect, because the model does not use the prior.")
    if steps.confidence < POOR_CONFIDENCE:
        steps.notes.append(f"The fill is probably poor (confidence {steps.confidence:.2f}): check it.")
    return steps


def _fill_frames(
    canvas: Canvas, model: Model, steps: Steps, controls: Controls, rectify: bool, render: bool
) -> bool:
    """Fills each frame, and updates `steps`. Returns False if the model ran without the prior."""
    hole_area, uses_prior = np.count_nonzero(canvas.hole), True
    if not hole_area:  # all of the hole lies in the margin
        steps.confidence = 1.0
        return uses_prior
    for frame in plan_frames(canvas.hole):
        prediction = predict(model, sample_view(replace(canvas, layout=None), frame), controls)
        uses_prior = prediction.scene.prior is not None
        if rectify and uses_prior:
            prediction = select_plane(canvas, model, prediction, controls)
        prediction, layout_patches = apply_layout(canvas, model, prediction, controls)
        view, output, core = prediction.view, prediction.output, frame.core.slices
        confidence = compute_confidence(prediction, canvas.labels)
        steps.confidence += confidence * np.count_nonzero(canvas.hole[core]) / hole_area

        loses_detail = view.frame.scale >= MIN_RENDER_SCALE and not is_pixel_aligned(view.frame.matrix)
        if render and uses_prior and loses_detail:
            patches = overlay_patches(select_patches(view, output, prediction.scene), layout_patches)
            render_fill(canvas, view, output, patches)
        else:
            resize_fill(canvas, view.frame, output)
        _record_steps(steps, canvas, prediction, "labels" in model.architectures)

        # Later frames treat this fill as visible wall, which prevents seams between frames.
        canvas.visible[core] |= canvas.hole[core]
        canvas.hole[core] = False
    return uses_prior


def _record_steps(steps: Steps, canvas: Canvas, prediction: Prediction, has_labels: bool) -> None:
    frame, edges = prediction.view.frame, prediction.scene.edges
    shape, core = canvas.hole.shape, frame.core.slices
    frame.paste(np.rint(prediction.raw * canvas.white).astype(steps.raw.dtype), steps.raw)
    if edges is not None:
        if steps.edges is None:
            steps.edges = np.zeros(shape, np.uint8)
        frame.paste(np.rint(np.asarray(edges)[0, ..., 0].clip(0, 1) * 255).astype(np.uint8), steps.edges)
    if has_labels:
        if steps.labels is None:
            # Given labels are completed in place, so that later frames read those of earlier fills.
            steps.labels = (
                np.full(shape, classes.UNLABELLED, np.uint8) if canvas.labels is None else canvas.labels
            )
        ids = frame.upsample(prediction.class_ids, frame.core, cv2.INTER_NEAREST)
        np.copyto(steps.labels[core], ids, where=canvas.hole[core])
