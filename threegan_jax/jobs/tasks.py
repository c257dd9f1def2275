"""The work of `inpaint` and `segment` on one photo: decode its files, compute on a device, and encode."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.image_files.class_maps import SCHEMES, ClassMap
from threegan_jax.image_files.directories import FORMATS
from threegan_jax.image_files.encoding import encode_raster
from threegan_jax.image_files.labels import read_labels
from threegan_jax.image_files.masks import read_mask
from threegan_jax.image_files.photos import Photo, read_photo
from threegan_jax.image_files.png import encode_png_array
from threegan_jax.inference.inpainting import Result, inpaint
from threegan_jax.inference.masks.detection import Detection, find_objects
from threegan_jax.inference.segmentation import segment
from threegan_jax.inference.snapshot import Model
from threegan_jax.jobs.edits import Edits, merge_edits, read_edits
from threegan_jax.jobs.intermediates import encode_steps
from threegan_jax.jobs.planning import Job
from threegan_jax.jobs.report import Outcome, make_fill_outcome
from threegan_jax.jobs.scheduling import DevicePool


@dataclass(frozen=True, eq=False)
class Annotations:
    """The decoded sidecars of one image, at its (H, W)."""

    mask: np.ndarray | None = None  # bool
    labels: np.ndarray | None = None  # uint8 class ids
    edits: Edits = field(default_factory=Edits)


@dataclass(frozen=True)
class Inpaint:
    """The task of `threegan inpaint`. Its fields are the options that affect the output."""

    remove: tuple[str, ...] = ("vegetation",)
    dilate: int | None = None
    alpha_mask: bool = False
    invert_mask: bool = False
    class_map: ClassMap = field(default_factory=lambda: SCHEMES["threegan"])
    format: str | None = None  # a value of FORMATS
    wall: bool = False
    variant: int = 0

    def __call__(self, job: Job, devices: DevicePool) -> tuple[dict[str, bytes], Outcome]:
        photo = read_photo(job.photo)
        mask = self.get_alpha_mask(job, photo) if self.alpha_mask else None
        annotations = self.read_annotations(job.sidecars, photo.raster.shape, mask)
        rgb, transparent = photo.native_rgb, None if self.alpha_mask else photo.transparent
        with devices.acquire() as model:
            result = self.compute_result(rgb, transparent, annotations, model)
        contents = encode_steps(job.steps, rgb, result)
        image, mask, confidence, notes = result.image, result.mask, result.confidence, result.notes
        del result, annotations, transparent  # frees memory for the encoder
        contents["output"], file_notes = self.encode_output(job, photo, image, mask)
        outcome = make_fill_outcome(np.count_nonzero(mask) / mask.size, confidence, [*notes, *file_notes])
        return contents, outcome

    def read_annotations(
        self, sidecars: Mapping[str, Path], shape: tuple[int, ...], mask: np.ndarray | None = None
    ) -> Annotations:
        """Decodes `sidecars`, and merges the stored edits over those of the other roles.

        Args:
            sidecars: files by role, from `SidecarFinder.find`.
            shape: the image's (H, W).
            mask: (H, W) bool, used if there is no "mask" file.
        """
        masks = {
            role: read_mask(sidecars[role], shape)
            for role in ("mask", "add-mask", "keep", "avoid")
            if role in sidecars
        }
        mask = masks.get("mask", mask)
        if mask is not None and self.invert_mask:
            mask = ~mask
        labels, layout = (
            read_labels(sidecars[role], self.class_map, shape, ignored) if role in sidecars else None
            for role, ignored in (("labels", mask), ("layout", None))
        )
        edits = Edits(masks.get("add-mask"), masks.get("keep"), masks.get("avoid"), layout)
        if "edits" in sidecars:
            edits = merge_edits(edits, read_edits(sidecars["edits"], shape))
        return Annotations(mask, labels, edits)

    def find_objects(
        self, rgb: np.ndarray, transparent: np.ndarray | None, annotations: Annotations, model: Model
    ) -> Detection:
        """Returns the part of `compute_result`, with the same arguments, that does not depend on edits."""
        return find_objects(
            rgb,
            annotations.mask,
            annotations.labels,
            model=model,
            remove=self.remove,
            dilate=self.dilate,
            transparent=transparent,
            wall=self.wall,
        )

    def compute_result(
        self,
        rgb: np.ndarray,
        transparent: np.ndarray | None,
        annotations: Annotations,
        model: Model,
        detection: Detection | None = None,
    ) -> Result:
        """Calls `inpaint` with these options.

        Args:
            rgb: (H, W, 3) uint8 or uint16.
            transparent: (H, W) bool, pixels that are neither filled nor copied.
            annotations: from `read_annotations`.
            model: from `DevicePool.acquire` or `load_model`.
            detection: from `find_objects`, to skip that step. The pixels are the same.
        """
        edits = annotations.edits
        return inpaint(
            rgb,
            annotations.mask,
            annotations.labels,
            layout=edits.layout,
            model=model,
            remove=self.remove,
            dilate=self.dilate,
            transparent=transparent,
            add_mask=edits.add_mask,
            keep=edits.keep,
            avoid=edits.avoid,
            wall=self.wall,
            variant=self.variant if edits.variant is None else edits.variant,
            detection=detection,
        )

    def encode_output(
        self, job: Job, photo: Photo, image: np.ndarray, mask: np.ndarray
    ) -> tuple[bytes, list[str]]:
        """Returns the content of `job.output` with the photo's metadata, and notes on what it omits.

        Args:
            job: its paths determine the format.
            photo: `read_photo(job.photo)`.
            image: (H, W, 3), `Result.image`.
            mask: (H, W) bool, `Result.mask`. If it is empty, the photo's file is copied where possible.
        """
        # The photo's own format wins over a misleading suffix, unless the output has another suffix.
        named_format = FORMATS.get(job.output.suffix.lower())
        if named_format == FORMATS.get(job.photo.suffix.lower()) and photo.raster.format in FORMATS.values():
            named_format = None
        output_format = self.format or named_format or photo.raster.format
        if mask.any():
            content, notes = encode_raster(
                photo.apply_fill(image, mask, opaque=self.alpha_mask), output_format
            )
            if photo.raster.extra_band_count and output_format == photo.raster.format:
                notes.append("The fill of the extra bands is estimated from that of the colour bands.")
            return content, notes
        if output_format == photo.raster.format:
            return job.photo.read_bytes(), []
        return encode_raster(photo.raster, output_format)

    def get_alpha_mask(self, job: Job, photo: Photo) -> np.ndarray:
        if (alpha := photo.raster.alpha) is not None:
            return alpha < max(alpha.max(), 1)  # partly erased pixels still show the occluder
        if (missing := photo.missing) is not None:
            return missing
        raise InputError(f"{job.photo} has no transparency to use as the mask")


@dataclass(frozen=True)
class Segment:
    """The task of `threegan segment`."""

    def __call__(self, job: Job, devices: DevicePool) -> tuple[dict[str, bytes], Outcome]:
        photo = read_photo(job.photo)
        rgb, transparent = photo.native_rgb, photo.transparent
        with devices.acquire() as model:
            ids = segment(rgb, transparent, model=model)
        return {"output": encode_png_array(ids, classes.PALETTE)}, {"status": "labelled", "notes": []}
