"""A benchmark: `images/<stem>.png`, `masks/<interval>/<stem>.png`, and `labels/<stem>.png` if any."""

import hashlib
import itertools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.evaluation.metrics import SSIM_WINDOW
from threegan_jax.image_files.labels import read_labels
from threegan_jax.image_files.masks import read_mask
from threegan_jax.image_files.photos import read_photo

OVERALL = "all"  # the row that pools every interval
MAX_SIDE = 1024  # VGG's layers for one photo's masks then take several gigabytes


@dataclass(frozen=True)
class Case:
    """One photo under one mask."""

    interval: str
    stem: str
    image: np.ndarray  # HWC uint8
    mask: np.ndarray  # HW bool, true where the wall is hidden
    labels: np.ndarray | None  # HW uint8 class ids

    @property
    def relative_path(self) -> str:
        """Of its result, within a directory of results."""
        return f"{self.interval}/{self.stem}.png"

    def erase_hole(self) -> Case:
        """Returns the case with the hole black and unlabelled."""
        labels = None if self.labels is None else np.where(self.mask, classes.UNLABELLED, self.labels)
        return replace(self, image=self.image * ~self.mask[..., None], labels=labels)


@dataclass(frozen=True)
class Benchmark:
    """Every photo has one mask in every interval. Images are read on demand."""

    directory: Path
    stems: tuple[str, ...]
    intervals: tuple[str, ...]
    has_labels: bool
    mask_fractions: np.ndarray  # (photos, intervals): the fraction of the image that each mask covers
    fingerprint: str  # of the names and pixels, so that scores from different benchmarks are never mixed

    def read_cases(self, stem: str) -> list[Case]:
        """Returns the photo under each interval's mask."""
        return list(_read_cases(self.directory, stem, self.intervals, self.has_labels))

    @property
    def rows(self) -> dict[str, slice]:
        """The tables' rows, with the intervals that each one pools."""
        return {name: slice(i, i + 1) for i, name in enumerate(self.intervals)} | {OVERALL: slice(None)}


def open_benchmark(folder: str | os.PathLike[str], limit: int | None = None) -> Benchmark:
    """Opens a benchmark, and validates every file that will be used.

    Args:
        folder: a local directory with `images/`, `masks/` and optionally `labels/`.
        limit: use only this many photos, evenly spaced over the sorted names.

    Returns:
        The benchmark, for `evaluate`.
    """
    directory = Path(folder)
    intervals = tuple(sorted(path.name for path in _glob_visible(directory, "masks/*") if path.is_dir()))
    if not intervals or not (directory / "images").is_dir():
        raise InputError(
            f"{directory} is no benchmark: it needs images/<stem>.png and masks/<interval>/<stem>.png"
        )
    if OVERALL in intervals:
        raise InputError(
            f"rename {directory / 'masks' / OVERALL}: that is the name of the row for all intervals"
        )
    files = itertools.chain(
        _glob_visible(directory, "images/*.png"), _glob_visible(directory, "masks/*/*.png")
    )
    stems = sorted({path.stem for path in files})
    count = len(stems) if limit is None else min(limit, len(stems))
    if count < 2:
        raise InputError(f"FID and the intervals need at least 2 photos, not {count}, from {directory}")
    stems = [stems[i * len(stems) // count] for i in range(count)]
    has_labels = (directory / "labels").is_dir()

    def check_photo(stem: str) -> tuple[list[float], bytes]:
        cases = list(_read_cases(directory, stem, intervals, has_labels))
        digest = hashlib.sha256(ascii((stem, intervals)).encode())
        for array in (cases[0].image, cases[0].labels, *(case.mask for case in cases)):
            digest.update(b"" if array is None else array.tobytes())
        return [case.mask.mean() for case in cases], digest.digest()

    with ThreadPoolExecutor() as pool:
        mask_fractions, digests = zip(*pool.map(check_photo, stems), strict=True)
    fingerprint = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
    return Benchmark(directory, tuple(stems), intervals, has_labels, np.array(mask_fractions), fingerprint)


def _glob_visible(directory: Path, pattern: str) -> Iterator[Path]:
    return (path for path in directory.glob(pattern) if not path.name.startswith("."))


def _read_cases(directory: Path, stem: str, intervals: tuple[str, ...], has_labels: bool) -> Iterator[Case]:
    name = f"{stem}.png"
    image = read_photo(directory / "images" / name).rgb
    height, width = shape = image.shape[:2]
    if min(shape) < SSIM_WINDOW or max(shape) > MAX_SIDE:
        raise InputError(
            f"{directory / 'images' / name} is {width}×{height}; "
            f"a benchmark's images have sides from {SSIM_WINDOW} to {MAX_SIDE} pixels"
        )
    labels = read_labels(directory / "labels" / name, shape=shape) if has_labels else None
    for interval in intervals:
        yield Case(interval, stem, image, read_mask(directory / "masks" / interval / name, shape), labels)
