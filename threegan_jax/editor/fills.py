"""Previews of the result. A large photo gets a draft at reduced size first, and then the full-size fill."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from threegan_jax.editor.openings import Opening, find_predicted_openings, remove_overridden
from threegan_jax.image_files.raster import resize_nearest
from threegan_jax.image_files.value_range import to_uint8
from threegan_jax.inference.inpainting import Result
from threegan_jax.inference.masks.detection import Detection, apply_mask_edits
from threegan_jax.inference.snapshot import Model
from threegan_jax.jobs.edits import Edits
from threegan_jax.jobs.tasks import Annotations, Inpaint

DRAFT_PIXELS = 400_000
DRAFT_THRESHOLD_PIXELS = 1_000_000  # smaller photos get no draft


@dataclass(frozen=True, eq=False)
class Fill:
    """The part of a `Result` that the page shows.

    Attributes:
        revision_id: of the edits that it was computed with.
        is_draft: whether its (h, w) is smaller than the photo's.
        image: (h, w, 3) uint8.
        mask: (h, w) bool.
        labels: (h, w) uint8 class ids, or None if the model has no label stage.
        openings: the predicted windows and doors.
    """

    revision_id: str
    is_draft: bool
    image: np.ndarray
    mask: np.ndarray
    labels: np.ndarray | None
    openings: list[Opening]
    mask_fraction: float
    confidence: float
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class FillInputs:
    """The arguments of `inpaint` that no edit changes, at the photo's size or at that of a draft.

    Attributes:
        image: (h, w, 3) uint8 or uint16.
        transparent: (h, w) bool, or None.
        annotations: from `--mask` and `--labels`. Its edits are not used.
        detection: `find_objects` of the above. Reusing it saves running the segmenter for each fill.
    """

    image: np.ndarray
    transparent: np.ndarray | None
    annotations: Annotations
    detection: Detection
    task: Inpaint
    model: Model

    def compute_mask(self, edits: Edits) -> np.ndarray:
        """Returns the (h, w) bool mask that `compute_result` fills, for `edits` of the same size."""
        mask = apply_mask_edits(self.detection.mask, edits.add_mask, edits.keep)
        return mask if self.transparent is None else mask & ~self.transparent

    def compute_result(self, edits: Edits) -> Result:
        """Calls `inpaint` with `edits`, which are resized to (h, w)."""
        shape = self.image.shape[:2]
        planes = (
            _resize_plane(plane, shape) for plane in (edits.add_mask, edits.keep, edits.avoid, edits.layout)
        )
        add_mask, keep, avoid, layout = planes
        annotations = replace(self.annotations, edits=Edits(add_mask, keep, avoid, layout, edits.variant))
        return self.task.compute_result(self.image, self.transparent, annotations, self.model, self.detection)

    def reduce_for_draft(self) -> FillInputs:
        """Returns these inputs at about `DRAFT_PIXELS`."""
        scale = (DRAFT_PIXELS / self.detection.mask.size) ** 0.5
        shape = tuple(max(1, round(side * scale)) for side in self.image.shape[:2])
        detection = replace(
            self.detection,
            mask=resize_nearest(self.detection.mask, shape),
            labels=_resize_plane(self.detection.labels, shape),
        )
        return replace(
            self,
            image=to_uint8(cv2.resize(self.image, shape[::-1], interpolation=cv2.INTER_AREA)),
            transparent=_resize_plane(self.transparent, shape),
            # `detection` includes a given mask. If it were passed too, each edit would run the segmenter.
            annotations=Annotations(labels=_resize_plane(self.annotations.labels, shape)),
            detection=detection,
        )


def make_fill(revision_id: str, result: Result, layout: np.ndarray | None, shape: tuple[int, ...]) -> Fill:
    """Returns the preview of `result`, which was computed with `layout` for a photo of `shape` (H, W)."""
    openings = [] if result.labels is None else find_predicted_openings(result.labels, result.mask, shape)
    return Fill(
        revision_id,
        is_draft=result.mask.shape != shape,
        image=to_uint8(result.image),
        mask=result.mask,
        labels=result.labels,
        openings=remove_overridden(openings, layout),
        mask_fraction=np.count_nonzero(result.mask) / result.mask.size,
        confidence=float(result.confidence),
        notes=result.notes,
    )


def _resize_plane(plane: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | None:
    return plane if plane is None or plane.shape == shape else resize_nearest(plane, shape)
