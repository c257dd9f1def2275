"""The Python API: `inpaint` and its `Result`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.image_files.value_range import expand_range, rescale
from threegan_jax.inference import chain
from threegan_jax.inference.arguments import ImageLike, check_nonnegative, load_image, load_labels, load_mask
from threegan_jax.inference.filling import fill
from threegan_jax.inference.frames.canvas import make_canvas
from threegan_jax.inference.masks.detection import Detection, apply_mask_edits, find_objects
from threegan_jax.inference.masks.grids import dilate_disk
from threegan_jax.inference.snapshot import ModelLike, load_model

INVERTED_MASK_FRACTION = 0.85  # a given mask that covers more of the photo is probably inverted
MIN_VISIBLE_FRACTION = 0.15  # under this fraction of the photo, too little is left to copy
LOW_DETECTION_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Result:
    """The output of `inpaint`. Every array has the photo's height and width."""

    image: np.ndarray  # the filled photo; bit-identical outside the mask
    raw: np.ndarray  # the last generator's output before compositing, in the photo's dtype
    mask: np.ndarray  # bool: the filled pixels
    labels: np.ndarray | None  # uint8 class ids, completed behind the mask; None with no label stage
    edges: np.ndarray | None  # uint8, 255 on a certain edge
    confidence: float  # in [0, 1]: of the fill or, if the mask is empty, that no occluder was missed
    notes: tuple[str, ...]  # messages for the user
    detection: Detection | None = field(default=None, repr=False)  # reusable as `inpaint(detection=)`

    @property
    def objects(self) -> np.ndarray:
        """(H, W) int32 ids of the whole objects that were or could be removed; 0 for none."""
        return np.zeros(self.mask.shape, np.int32) if self.detection is None else self.detection.objects


def inpaint(
    image: ImageLike,
    mask: ImageLike | None = None,
    labels: ImageLike | None = None,
    *,
    layout: ImageLike | None = None,
    model: ModelLike = None,
    remove: Sequence[str] = ("vegetation",),
    dilate: int | None = None,
    transparent: ImageLike | None = None,
    predict_labels: bool = True,
    add_mask: ImageLike | None = None,
    keep: ImageLike | None = None,
    avoid: ImageLike | None = None,
    wall: bool = False,
    variant: int = 0,
    detection: Detection | None = None,
) -> Result:
    """Fills the wall behind `mask` or, with no mask, behind the objects of the classes in `remove`.

    Each mask is an (H, W) bool or uint8 array, a PIL image or a path. Labels are (H, W) arrays or paths.

    Args:
        image: (H, W, 3) RGB, uint8 or uint16, or the path of a photo.
        mask: The pixels to fill. Nothing under it affects the result.
        labels: The class ids of the photo as taken. By default the model's segmenter predicts them.
        layout: The class ids to draw behind the mask; 255 leaves a pixel to the model. Outside the mask
            they override predicted labels.
        model: A snapshot, a work directory or a loaded model. By default, the shipped one.
        remove: With no mask, the names to remove: classes, "vehicle", "person" or "pole".
        dilate: The mask's dilation in pixels. By default only a detected mask is dilated.
        transparent: A mask of pixels outside the photo, which are neither filled nor copied. By default,
            the transparency of the file `image`.
        predict_labels: False to fill a given mask without the segmenter.
        add_mask: A mask of more pixels to fill. It is not dilated.
        keep: A mask of pixels that are never filled. It takes precedence over the other masks.
        avoid: A mask of pixels that are never copied into the fill.
        wall: Whether the opaque part of `image` is one wall. Then every occluder is removed, and only wall
            is drawn.
        variant: The index of the fill. Each is deterministic.
        detection: `find_objects` of the same arguments, or an earlier `Result.detection`, to skip that step.

    Returns:
        The filled photo, and the intermediate results.

    Raises:
        InputError: for an invalid argument, or if the model lacks a stage that the call requires.
    """
    image, file_transparent = load_image(image)
    shape = image.shape[:2]
    check_nonnegative("variant", variant)
    check_nonnegative("dilate", dilate or 0)
    masks = {"mask": mask, "transparent": transparent, "add_mask": add_mask, "keep": keep, "avoid": avoid}
    mask, transparent, add_mask, keep, avoid = (
        None if value is None else load_mask(value, shape, name) for name, value in masks.items()
    )
    transparent = file_transparent if transparent is None else transparent
    layout = None if layout is None else load_labels(layout, shape, "layout")
    model = load_model(model)
    if detection is not None and detection.mask.shape != shape:
        raise InputError(
            f"detection must have the image's height and width, {shape}, got {detection.mask.shape}"
        )

    if mask is not None and (add_mask is not None or keep is not None):
        # The edited mask is a given mask too, so the segmenter must not read the pixels under it.
        mask = apply_mask_edits(dilate_disk(mask, dilate) if dilate else mask, add_mask, keep)
        dilate = detection = None
    detection = detection or find_objects(
        image,
        mask,
        labels,
        model=model,
        remove=remove,
        dilate=dilate,
        transparent=transparent,
        wall=wall,
        predict_labels=predict_labels,
    )
    hole = apply_mask_edits(detection.mask, add_mask, keep)
    if transparent is not None:
        hole &= ~transparent
    if not hole.any():
        return _make_unchanged_result(image, hole, detection)

    ids = detection.labels
    if labels is None and layout is not None:
        ids = layout if ids is None else np.where(layout == classes.UNLABELLED, ids, layout)
    if ids is None and chain.needs_labels(model):
        raise InputError("this model needs labels; give them, or let a model with a segmenter predict them")
    hidden = detection.find_unusable()
    for excluded in hole, transparent, avoid, None if layout is None else ids == classes.VEGETATION:
        if excluded is not None:
            hidden |= excluded

    # The networks expect the dtype's full range, which 12-bit values in uint16 do not use.
    expanded, white_level = expand_range(image, apply_mask_edits(hole, add_mask=transparent))
    canvas = make_canvas(expanded, hole, hidden, ids, layout)
    notes = *detection.notes, *_make_coverage_notes(hole, canvas.visible, is_given=mask is not None)
    steps = fill(canvas, model, variant=variant, wall=wall)
    filled, raw = (rescale(x, np.iinfo(x.dtype).max, white_level, x.dtype) for x in (canvas.image, steps.raw))
    cv2.copyTo(image, (~hole).view(np.uint8), filled)
    if steps.labels is not None and layout is not None:
        np.copyto(steps.labels, layout, where=hole & (layout != classes.UNLABELLED))
    notes = *notes, *steps.notes
    return Result(filled, raw, hole, steps.labels, steps.edges, steps.confidence, notes, detection)


def _make_unchanged_result(image: np.ndarray, hole: np.ndarray, detection: Detection) -> Result:
    notes = ["There is nothing to remove.", *detection.notes]
    if detection.confidence < LOW_DETECTION_CONFIDENCE:
        notes.append("The segmenter is uncertain, and may have missed an occluder: check the photo.")
    labels = None if detection.labels is None else detection.labels.copy()
    return Result(
        image.copy(), image.copy(), hole, labels, None, detection.confidence, tuple(notes), detection
    )


def _make_coverage_notes(hole: np.ndarray, visible: np.ndarray, is_given: bool) -> list[str]:
    hole_fraction, visible_fraction = (np.count_nonzero(x) / x.size for x in (hole, visible))
    notes = []
    if is_given and hole_fraction > INVERTED_MASK_FRACTION:
        notes.append(
            f"The mask covers {hole_fraction:.0%} of the photo, so it is probably inverted: white is filled."
        )
    if visible_fraction < MIN_VISIBLE_FRACTION:
        notes.append(
            f"Too little wall is visible ({visible_fraction:.0%} of the photo), so the fill is a guess."
        )
    return notes
