"""Runs the networks on one view: exposure normalisation, and the choice of plane."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.inference import chain, trace_cache
from threegan_jax.inference.exposure import ToneCurve, fit_tone_curve
from threegan_jax.inference.frames.canvas import Canvas, View, sample_view
from threegan_jax.inference.frames.rectification import rectify_frame
from threegan_jax.inference.snapshot import Model
from threegan_jax.inference.wall_mode import NON_WALL_CLASSES
from threegan_jax.prior.matching import MIRROR_COUNT, SHIFT_COUNT
from threegan_jax.scene import Controls, Scene, mask_inputs

MIN_RECTIFICATION_GAIN = 0.1  # the decrease in the copies' log error for which a frame is rectified
VARIANT_NOISE = 1.5  # the standard deviation of a variant's bias on each copy's logit
CLASS_PENALTY = 4.0  # see `Controls.class_penalty`
PRIOR_KINDS = ("prior", "texture")  # other models, such as the published ones, get the photo's own exposure


@dataclass(frozen=True)
class Prediction:
    """The networks' result for `view`. The images are (h, w, 3), at the exposure of the photo."""

    view: View
    scene: Scene  # a batch of one, at normalised exposure
    output: np.ndarray  # `view.image`, filled
    raw: np.ndarray  # the generator's output, before compositing

    @property
    def class_ids(self) -> np.ndarray:
        """(h, w) uint8 completed labels."""
        probabilities = np.asarray(self.scene.labels)[0]
        return np.where(probabilities.any(-1), probabilities.argmax(-1), classes.UNLABELLED).astype(np.uint8)


def make_controls(variant: int, wall: bool) -> Controls:
    """Returns the controls of a batch of one, for the options of `filling.fill`."""
    noise = np.random.default_rng(variant).standard_normal((1, SHIFT_COUNT + MIRROR_COUNT), np.float32)
    return Controls(
        copy_bias=VARIANT_NOISE * (variant > 0) * noise,
        class_penalty=np.full(1, CLASS_PENALTY, np.float32),
        excluded_classes=np.isin(np.arange(classes.COUNT), NON_WALL_CLASSES)[None] & wall,
    )


def predict(model: Model, view: View, controls: Controls) -> Prediction:
    """Runs the stages of `model` on `view`."""
    uses_prior = any(architecture["kind"] in PRIOR_KINDS for architecture in model.architectures.values())
    curve = fit_tone_curve(view) if uses_prior else ToneCurve()
    scene = mask_inputs(
        curve.apply(view.image)[None],
        view.hole[None, ..., None],
        view.labels[None],
        unusable=view.hidden[None, ..., None],
        layout=view.layout[None],
    )
    scene = trace_cache.call(chain.run_chain, model, scene.replace(controls=controls))
    filled, raw = (curve.invert(np.asarray(x)[0]) for x in (scene.image, scene.raw))
    return Prediction(view, scene, np.where(view.hidden[..., None], filled, view.image), raw)


def select_plane(canvas: Canvas, model: Model, prediction: Prediction, controls: Controls) -> Prediction:
    """Returns the prediction in the wall's plane if its copies match clearly better, or else `prediction`."""
    view = prediction.view
    image = fit_tone_curve(view).apply(view.image)  # the line detector has an absolute gradient threshold
    frame = rectify_frame(view.frame, image, view.hidden, view.hole) if view.hole.any() else None
    if frame is None:
        return prediction
    rectified = predict(model, sample_view(replace(canvas, layout=None), frame), controls)
    gain = _compute_matching_error(prediction.scene) - _compute_matching_error(rectified.scene)
    return rectified if gain > MIN_RECTIFICATION_GAIN else prediction


def _compute_matching_error(scene: Scene) -> float:
    """Returns the mean over the hole of the log error of the best copy whose source is visible."""
    assert scene.prior is not None
    copies = scene.prior.copies
    errors, visible_fraction = (np.asarray(x)[0] for x in (copies.errors, copies.visible_fraction))
    hole = cv2.resize(np.asarray(scene.hole)[0], visible_fraction.shape[:0:-1], interpolation=cv2.INTER_AREA)
    errors = np.where(visible_fraction > 0.5, errors[:, :3].mean(1), 0)
    return float((errors.min(0) * hole).sum() / (hole.sum() + 1e-6))
