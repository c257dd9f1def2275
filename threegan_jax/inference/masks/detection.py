"""Object detection for one photo: the mask to fill, the occluders never to copy, and their object ids."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.image_files.raster import resize_nearest
from threegan_jax.image_files.value_range import expand_range
from threegan_jax.inference import segmentation
from threegan_jax.inference.arguments import ImageLike, check_nonnegative, load_image, load_labels, load_mask
from threegan_jax.inference.masks import grids
from threegan_jax.inference.masks.foreground import find_raised_other
from threegan_jax.inference.masks.instances import Instances
from threegan_jax.inference.masks.outlines import Outlines, estimate_confidence, trace_outlines
from threegan_jax.inference.masks.targets import OBJECT_TARGETS, parse_targets
from threegan_jax.inference.snapshot import Model, ModelLike, load_model

DEFAULT_DILATION = 0.007  # as a fraction of the mean side
OBJECT_IDS = {name: classes.COUNT + classes.OBJECT_NAMES.index(name) for name in OBJECT_TARGETS}
NO_OBJECT_HEAD_NOTE = "This model has no object head, so only parts of objects above the ground are removed."


@dataclass(frozen=True, eq=False)
class Detection:
    """What `find_objects` returns. It does not depend on edits, so `inpaint` can reuse it for each fill.

    Attributes:
        mask: (H, W) bool, dilated: the given mask, or else the selected objects.
        labels: (H, W) uint8 class ids, given or predicted; None if there are neither.
        outlines: The occluders at the working resolution; None with no labels.
        instances: Their ids on the coarse grid; None with no labels.
        confidence: In [0, 1]; low if the segmenter probably missed an occluder. 1 for a given mask or labels.
        notes: Messages for the user.
    """

    mask: np.ndarray
    labels: np.ndarray | None = None
    outlines: Outlines | None = None
    instances: Instances | None = None
    confidence: float = 1.0
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def objects(self) -> np.ndarray:
        """(H, W) int32 ids of the whole objects, with their margins; 0 for none. Computed on first use."""
        shape = self.mask.shape
        if self.outlines is None or self.instances is None:
            return np.zeros(shape, np.int32)
        selected, others = (
            resize_nearest(self.instances.find_nearest(selected=x), shape) for x in (True, False)
        )
        others *= grids.resize_mask(self.outlines.unselected, shape)
        np.copyto(others, selected, where=self.mask)
        return others

    def find_unusable(self) -> np.ndarray:
        """Returns (H, W) bool: occluders of any class and their shadows, which a fill must not copy."""
        if self.outlines is None:
            return np.zeros_like(self.mask)
        return grids.resize_mask(self.outlines.unusable, self.mask.shape) | (
            self.labels == classes.VEGETATION
        )


def find_objects(
    image: ImageLike,
    mask: ImageLike | None = None,
    labels: ImageLike | None = None,
    *,
    model: ModelLike = None,
    remove: Sequence[str] = ("vegetation",),
    dilate: int | None = None,
    transparent: ImageLike | None = None,
    wall: bool = False,
    predict_labels: bool = True,
) -> Detection:
    """Segments `image`, splits its occluders into whole objects, and selects those to remove.

    The arguments are those of `inpaint`, which gives the same pixels with `detection=` set to the result.

    Raises:
        InputError: for an invalid argument, or if the model cannot detect a class in `remove`.
    """
    image, file_transparent = load_image(image)
    shape, model, names = image.shape[:2], load_model(model), parse_targets(remove)
    if dilate is not None:
        check_nonnegative("dilate", dilate)
    transparent = file_transparent if transparent is None else load_mask(transparent, shape, "transparent")
    if mask is not None:
        mask = load_mask(mask, shape)
        mask = grids.dilate_disk(mask, dilate) if dilate else mask
    hidden = apply_mask_edits(np.zeros(shape, bool) if mask is None else mask, add_mask=transparent)
    labels = None if labels is None else load_labels(labels, shape, "labels", mask)
    if mask is not None and labels is None and not (predict_labels and segmentation.has_segmenter(model)):
        return Detection(apply_mask_edits(mask, keep=transparent))

    image = expand_range(image, hidden)[0]
    targets = set() if mask is not None else _get_targets(names, model, wall, labels is not None)
    radius = grids.to_pixels(DEFAULT_DILATION, shape) if dilate is None else dilate
    if labels is None:
        detection = _detect_from_photo(image, hidden, model, targets, radius, wall)
    else:
        detection = _detect_from_labels(image, hidden, model, targets, radius, labels)
    np.copyto(detection.mask, apply_mask_edits(detection.mask if mask is None else mask, keep=transparent))
    return detection


def apply_mask_edits(
    mask: np.ndarray, add_mask: np.ndarray | None = None, keep: np.ndarray | None = None
) -> np.ndarray:
    """Returns `mask` with `add_mask` and without `keep`, which takes precedence. All are (H, W) bool."""
    mask = mask.copy() if add_mask is None else mask | add_mask
    return mask if keep is None else np.logical_and(mask, ~keep, out=mask)


def _get_targets(names: frozenset[str], model: Model, wall: bool, has_labels: bool) -> set[int]:
    """Returns the extended ids to remove."""
    has_objects = segmentation.has_object_head(model)
    requested = sorted(names & OBJECT_IDS.keys())
    if requested and not has_objects:
        raise InputError(
            f"this model has no segmenter with an object head, so it cannot detect {', '.join(requested)}; "
            "give a mask, remove 'other' instead, or use another model"
        )
    targets = {OBJECT_IDS[name] if name in OBJECT_IDS else classes.NAMES.index(name) for name in names}
    if wall:
        targets |= {classes.VEGETATION, classes.OTHER} if has_objects or has_labels else {classes.VEGETATION}
    if classes.OTHER in targets and has_labels:
        return targets - {*OBJECT_IDS.values()}
    if classes.OTHER in targets and has_objects:  # predicted OTHER without an object id is the ground
        return targets - {classes.OTHER} | {*OBJECT_IDS.values()}
    return targets


def _detect_from_photo(
    image: np.ndarray, hidden: np.ndarray, model: Model, targets: set[int], radius: int, wall: bool
) -> Detection:
    probabilities = segmentation.predict_probabilities(image, hidden, model, wall)
    ids = segmentation.decode_probabilities(probabilities, image.shape, wall)
    labels = segmentation.to_class_ids(ids, image.shape, hidden)
    working_image, ids = _sample_visible(image, ids, hidden)
    notes: tuple[str, ...] = ()
    if classes.OTHER in targets:
        raised = find_raised_other(resize_nearest(ids, grids.limit_shape(ids.shape, grids.GRID_SIDE)))
        ids[(ids == classes.OTHER) & resize_nearest(raised, ids.shape)] = segmentation.VEHICLE
        targets, notes = targets - {classes.OTHER} | {segmentation.VEHICLE}, (NO_OBJECT_HEAD_NOTE,)
    instances = Instances(*_sample_grid(working_image, ids), targets, select_all=wall)
    working_radius = radius * ids.shape[0] / image.shape[0]
    outlines = trace_outlines(working_image, ids, probabilities, instances, working_radius)
    confidence = estimate_confidence(probabilities, ids, targets)
    return Detection(
        grids.resize_mask(outlines.selected, hidden.shape), labels, outlines, instances, confidence, notes
    )


def _detect_from_labels(
    image: np.ndarray, hidden: np.ndarray, model: Model, targets: set[int], radius: int, labels: np.ndarray
) -> Detection:
    """Removes exactly the pixels that `labels` assigns to `targets`. The segmenter only subdivides OTHER."""
    ids = labels
    if targets & {*OBJECT_IDS.values()}:
        probabilities = segmentation.predict_probabilities(image, hidden, model)
        predicted = resize_nearest(
            segmentation.decode_probabilities(probabilities, image.shape), labels.shape
        )
        undecided = (labels == classes.OTHER) | (labels == classes.UNLABELLED)
        ids = np.where(undecided & (predicted >= classes.COUNT), predicted, labels)
    mask = grids.dilate_disk(grids.mark_ids(ids, targets) & ~hidden, radius)
    ids = resize_nearest(ids, grids.limit_shape(ids.shape, grids.WORKING_SIDE))
    working_image, ids = _sample_visible(image, ids, hidden)
    instances = Instances(*_sample_grid(working_image, ids), targets, select_all=True)
    outlines = trace_outlines(working_image, ids, None, instances, radius * len(ids) / len(image))
    return Detection(mask, labels.copy(), outlines, instances)


def _sample_visible(image: np.ndarray, ids: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns `image` and `ids` at the size of `ids`, erased where `hidden`. Sampling mixes no pixels."""
    image, hidden = resize_nearest(image, ids.shape), resize_nearest(hidden, ids.shape)
    if not hidden.any():
        return image, ids
    return image * ~hidden[..., None], np.where(hidden, np.uint8(classes.UNLABELLED), ids)


def _sample_grid(image: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape = grids.limit_shape(ids.shape, grids.GRID_SIDE)
    return grids.resize_unit_range(image, shape), resize_nearest(ids, shape)
