"""One decoded photo: its found mask, its current edits, and the fills that preview them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from threegan_jax.editor.fills import DRAFT_THRESHOLD_PIXELS, Fill, FillInputs, make_fill
from threegan_jax.editor.objects import Outline, trace_objects
from threegan_jax.editor.openings import Opening, find_drawn_openings
from threegan_jax.editor.operations import Context, Operation, apply_operation
from threegan_jax.editor.queue import get_file_version
from threegan_jax.image_files.photos import read_photo
from threegan_jax.inference.snapshot import Model
from threegan_jax.jobs.edits import Edits, merge_edits, read_edits, write_edits
from threegan_jax.jobs.outputs import hash_file
from threegan_jax.jobs.planning import Job
from threegan_jax.jobs.tasks import Inpaint

MAX_CACHED_FILLS = 8  # so that undo, redo and switching variants need no computation
MAX_CACHED_PIXELS = 60_000_000


@dataclass(frozen=True, eq=False)
class Revision:
    """An immutable state of the edits, which other threads may read without a lock.

    Attributes:
        id: equal for equal inputs and edits.
        digest: of the archive of edits, or None if there are no edits.
        stored_edits: those in the archive.
        edits: `stored_edits`, merged over the files of `--add-mask`, `--keep`, `--avoid` and `--layout`.
        mask: (H, W) bool, the pixels to fill. It is empty until the occluders are detected.
        openings: the drawn windows and doors.
    """

    id: str
    digest: str | None
    stored_edits: Edits
    edits: Edits
    mask: np.ndarray
    openings: list[Opening]


class Document:
    """Decodes the photo and the sidecars of `job`, and the archive at `edits_path` if it exists.

    Attributes:
        image: (H, W, 3) uint8 or uint16.
        transparent: (H, W) bool, or None.
        version: changes with the photo and its sidecars.
        outlines: of the removable objects; empty before `detect_occluders`.
        fill: the latest preview, which may be of an earlier revision.
    """

    def __init__(self, job: Job, edits_path: Path, task: Inpaint, model: Model) -> None:
        if job.error:
            raise job.error.with_traceback(None)
        self._edits_path, self._task, self._model = edits_path, task, model
        self.version = get_file_version(*job.inputs.values())
        photo = read_photo(job.photo)
        self.shape = photo.raster.shape
        self.image, self.transparent = photo.native_rgb, None if task.alpha_mask else photo.transparent
        alpha_mask = task.get_alpha_mask(job, photo) if task.alpha_mask else None
        self._annotations = task.read_annotations(job.sidecars, self.shape, alpha_mask)
        self.icc_profile = photo.raster.metadata.icc_profile if photo.raster.color_count == 3 else None
        self.has_draft = self.shape[0] * self.shape[1] > DRAFT_THRESHOLD_PIXELS
        self.outlines: list[Outline] = []
        self.fill: Fill | None = None
        self._inputs: FillInputs | None = None
        self._draft_inputs: FillInputs | None = None
        self._cached_fills: dict[str, Fill] = {}  # by revision id, the oldest first
        self.revision = self._make_revision(read_edits(edits_path, self.shape))

    @property
    def is_detected(self) -> bool:
        return self._inputs is not None

    def get_variant(self) -> int:
        variant = self.revision.edits.variant
        return self._task.variant if variant is None else variant

    def detect_occluders(self) -> None:
        """Finds the mask and the objects, unless that is done. Edits and fills need them."""
        if self.is_detected:
            return
        arguments = self.image, self.transparent, self._annotations
        inputs = FillInputs(
            *arguments, self._task.find_objects(*arguments, self._model), self._task, self._model
        )
        self._draft_inputs = inputs.reduce_for_draft() if self.has_draft else inputs
        self.outlines = trace_objects(inputs.detection.objects)
        self.revision = replace(self.revision, mask=inputs.compute_mask(self.revision.edits))
        self._inputs = inputs

    def apply_operation(self, operation: Operation) -> None:
        """Applies and stores one of the operations in `editor.operations`."""
        assert self._inputs is not None
        context = Context(self.revision.mask, self._inputs.detection.objects, self._task.variant)
        self.store_edits(apply_operation(self.revision.stored_edits, operation, context))

    def store_edits(self, stored_edits: Edits) -> None:
        """Writes `stored_edits` to the archive, and only then makes them current."""
        write_edits(self._edits_path, stored_edits)
        self.revision = self._make_revision(stored_edits)
        self.fill = self._cached_fills.get(self.revision.id, self.fill)

    def compute_fill(self, *, is_draft: bool) -> None:
        """Updates `fill` for the current revision. A full-size fill has the pixels that saving writes."""
        revision, inputs = self.revision, self._draft_inputs if is_draft else self._inputs
        assert inputs is not None
        fill = self._cached_fills.get(revision.id)
        if fill is None or (fill.is_draft and not is_draft):
            fill = make_fill(
                revision.id, inputs.compute_result(revision.edits), revision.edits.layout, self.shape
            )
            self._cache_fill(fill)
        # A slow fill of an earlier revision must not replace that of a later one.
        self.fill = self._cached_fills.get(self.revision.id, fill if is_draft else self.fill or fill)

    def _cache_fill(self, fill: Fill) -> None:
        others = [item for item in self._cached_fills.values() if item.revision_id != fill.revision_id]
        fills = [*others, fill][-MAX_CACHED_FILLS:]
        while len(fills) > 2 and sum(item.mask.size for item in fills) > MAX_CACHED_PIXELS:
            del fills[0]
        self._cached_fills = {item.revision_id: item for item in fills}

    def _make_revision(self, stored_edits: Edits) -> Revision:
        digest, edits = hash_file(self._edits_path), merge_edits(self._annotations.edits, stored_edits)
        mask = self._inputs.compute_mask(edits) if self._inputs else np.zeros(self.shape, bool)
        revision_id = f"{self.version}{(digest or '')[:16]}"
        return Revision(revision_id, digest, stored_edits, edits, mask, find_drawn_openings(edits.layout))
