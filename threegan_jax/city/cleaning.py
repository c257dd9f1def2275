"""Cleans the walls of one building: rectification, labels, fills, and the texels that change."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from threegan_jax import classes
from threegan_jax.city.atlases import SkippedWallError
from threegan_jax.city.charts import UprightWall, project_fill
from threegan_jax.city.labelling import get_labelled_rows, label_walls
from threegan_jax.city.textures import Patch
from threegan_jax.city.transfer import SourceWall, transfer_fill
from threegan_jax.city.walls import Wall
from threegan_jax.image_files.png import encode_png_array
from threegan_jax.inference.inpainting import Result
from threegan_jax.inference.segmentation import has_segmenter
from threegan_jax.inference.snapshot import Model
from threegan_jax.jobs.report import Outcome, make_failure_outcome, make_fill_outcome
from threegan_jax.jobs.scheduling import DevicePool
from threegan_jax.jobs.tasks import Annotations, Inpaint

STEPS = ("wall", "segmentation", "mask", "labels", "result")
BATCH_PIXELS = 24_000_000  # of the upright walls that are in memory together
MIN_VISIBLE_FRACTION = 0.15  # a wall that shows less of itself borrows from another
MIN_VISIBLE_FRACTION_OF_SCAN = 0.5  # a region of a scanned mesh that shows less wall may be a tree
MIN_DONOR_FRACTION = 0.5  # of a donor's labelled pixels that are wall, window, door or railing
_FACADE_CLASSES = (classes.WALL, classes.DOOR, classes.WINDOW, classes.RAILING)


@dataclass(frozen=True)
class WallResult:
    wall: Wall
    outcome: Outcome
    patches: Sequence[Patch] = ()
    steps: Mapping[str, bytes] = field(default_factory=dict)  # PNG files by the names in STEPS
    error: Exception | None = None  # why the wall was skipped or failed


@dataclass(frozen=True)
class WallCleaner:
    task: Inpaint
    devices: DevicePool
    find_sidecars: Callable[[Wall], Mapping[str, Path]]
    has_steps: bool

    def clean_walls(
        self, walls: Sequence[Wall], rectify: Callable[[Wall], UprightWall]
    ) -> Iterator[WallResult]:
        """Yields a result for each of one building's `walls`. An error affects only its own wall."""
        batch: list[tuple[UprightWall, Annotations]] = []
        pixel_count = 0
        for wall in walls:
            try:
                upright = rectify(wall)
                batch.append(
                    (upright, self.task.read_annotations(self.find_sidecars(wall), upright.image.shape))
                )
                pixel_count += upright.transparent.size
            except Exception as error:
                yield make_error_result(wall, error)
            if batch and (pixel_count > BATCH_PIXELS or wall is walls[-1]):
                yield from self._clean_batch(batch)
                batch, pixel_count = [], 0

    def _clean_batch(self, batch: list[tuple[UprightWall, Annotations]]) -> Iterator[WallResult]:
        with self.devices.acquire() as model:
            # Vehicles, people and poles are too small for the metric scale, so `inpaint` detects them.
            if has_segmenter(model) and self.task.remove == ("vegetation",):
                predictions = label_walls([upright for upright, _ in batch], model)
                batch = [
                    (
                        upright,
                        given if given.labels is not None else dataclasses.replace(given, labels=labels),
                    )
                    for (upright, given), labels in zip(batch, predictions, strict=True)
                ]
        for upright, annotations in batch:
            try:
                with self.devices.acquire() as model:
                    result = self._fill_wall(upright, annotations, batch, model)
                yield self._make_result(upright, annotations, result)
            except Exception as error:
                failure = make_error_result(upright.wall, error)
                # The steps of a wall that could not be filled let the user draw a mask for it.
                yield dataclasses.replace(failure, steps=self._encode_steps(upright, annotations, None))

    def _fill_wall(
        self,
        upright: UprightWall,
        annotations: Annotations,
        batch: list[tuple[UprightWall, Annotations]],
        model: Model,
    ) -> Result | None:
        """Returns the filled wall, or None if there is nothing to remove."""
        edits, labels = annotations.edits, annotations.labels
        is_drawn = edits.add_mask is not None and edits.add_mask.any()
        if annotations.mask is not None:
            if not (is_drawn := is_drawn or annotations.mask.any()):
                return None
        elif labels is None and not has_segmenter(model):
            if not is_drawn:
                return None
            annotations = dataclasses.replace(annotations, mask=np.zeros_like(upright.transparent))
        elif labels is not None and not is_drawn and not self._has_occluders(labels):
            return None
        result = self.task.compute_result(upright.image, upright.transparent, annotations, model)
        if not result.mask.any():
            return None
        target = _make_source(upright, annotations, result.mask)
        visible_fraction = target.usable.sum() / (~upright.transparent).sum()
        if not upright.wall.is_modelled and not is_drawn and visible_fraction < MIN_VISIBLE_FRACTION_OF_SCAN:
            raise SkippedWallError("it may be a tree that is part of the mesh")
        if visible_fraction >= MIN_VISIBLE_FRACTION:
            return result
        donors = [
            _make_source(*pair, pair[1].mask) for pair in batch if pair[0] is not upright and _is_donor(*pair)
        ]
        variant = self.task.variant if edits.variant is None else edits.variant
        if (borrowed := transfer_fill(target, result.mask, donors, variant)) is None:
            if is_drawn:
                return result
            raise SkippedWallError("it is almost all vegetation, and its building has no wall to borrow from")
        image, remaining = borrowed.image, result.mask & ~borrowed.covered
        if edits.layout is not None:
            remaining |= result.mask & np.isin(edits.layout, (classes.WINDOW, classes.DOOR, classes.RAILING))
        if remaining.any():
            rest = Annotations(remaining, None, dataclasses.replace(edits, add_mask=None))
            task = dataclasses.replace(self.task, dilate=None)
            image = task.compute_result(image, upright.transparent, rest, model).image
        note = (
            f"Almost none of the wall is visible, so the fill is from {borrowed.donor.wall.name.as_posix()}."
        )
        return dataclasses.replace(result, image=image, confidence=0.0, notes=(note,))

    def _has_occluders(self, labels: np.ndarray) -> bool:
        """Returns False if `inpaint` would find nothing to remove in (H, W) `labels`."""
        occluders = (classes.VEGETATION, classes.OTHER)
        return self.task.remove != ("vegetation",) or bool(np.isin(labels, occluders).any())

    def _make_result(
        self, upright: UprightWall, annotations: Annotations, result: Result | None
    ) -> WallResult:
        steps = self._encode_steps(upright, annotations, result)
        if result is None or not (patches := project_fill(upright, result.image, result.mask)):
            return WallResult(upright.wall, make_fill_outcome(0, 1, []), steps=steps)
        filled_fraction = result.mask.sum() / (~upright.transparent).sum()
        outcome = make_fill_outcome(filled_fraction, result.confidence, list(result.notes))
        return WallResult(upright.wall, outcome, patches, steps)

    def _encode_steps(
        self, upright: UprightWall, annotations: Annotations, result: Result | None
    ) -> dict[str, bytes]:
        if not self.has_steps:
            return {}
        alpha = (~upright.transparent * np.iinfo(upright.image.dtype).max).astype(upright.image.dtype)
        unlabelled = np.full(alpha.shape, classes.UNLABELLED, np.uint8)
        wall = encode_png_array(np.dstack([upright.image, alpha]))
        labels = encode_png_array(
            unlabelled if annotations.labels is None else annotations.labels, classes.PALETTE
        )
        steps = {"wall": wall, "segmentation": labels, "labels": labels, "result": wall}
        steps["mask"] = encode_png_array(
            (np.zeros(alpha.shape, bool) if result is None else result.mask) * np.uint8(255)
        )
        if result is not None:
            steps["result"] = encode_png_array(np.dstack([result.image, alpha]))
            if result.labels is not None:
                steps["labels"] = encode_png_array(result.labels, classes.PALETTE)
        return steps


def make_error_result(wall: Wall, error: Exception) -> WallResult:
    """Returns the result of a wall that was skipped, or that failed, with `error`."""
    outcome = make_failure_outcome(error)
    if isinstance(error, SkippedWallError):
        outcome |= {"status": "skipped", "confidence": None, "notes": [str(error)]}
    return WallResult(wall, outcome, error=error.with_traceback(None))


def _make_source(upright: UprightWall, annotations: Annotations, mask: np.ndarray | None) -> SourceWall:
    usable = ~upright.transparent
    if annotations.labels is not None:
        usable &= ~np.isin(annotations.labels, (classes.VEGETATION, classes.SKY))
    for excluded in (mask, annotations.edits.add_mask, annotations.edits.avoid):
        if excluded is not None:
            usable &= ~excluded
    return SourceWall(upright, usable)


def _is_donor(upright: UprightWall, annotations: Annotations) -> bool:
    """Returns False for a wall that shows something else, such as the roof of a neighbour."""
    if annotations.labels is None:
        return upright.wall.is_modelled
    rows = get_labelled_rows(upright)
    labels = annotations.labels[rows][~upright.transparent[rows]]
    return (
        upright.wall.is_modelled
        and np.isin(labels, _FACADE_CLASSES).sum() >= MIN_DONOR_FRACTION * labels.size
    )
