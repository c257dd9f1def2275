"""A decoded image file, with everything that is needed to encode it again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from threegan_jax.errors import InputError

MAX_PIXELS = 300_000_000

# From stored to displayed pixels, by EXIF orientation: (transpose first, row step, column step).
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


@dataclass(frozen=True)
class Metadata:
    """The metadata that is carried from one format to another."""

    orientation: int = 1
    icc_profile: bytes | None = None
    exif: bytes | None = None
    xmp: bytes | None = None
    dpi: tuple[float, float] | None = None
    cicp: bytes | None = None  # ITU-T H.273 code points other than sRGB's, as in PNG's cICP chunk

    def get_pillow_options(self) -> dict[str, Any]:
        """Returns the keyword arguments of `Image.save` for the fields that are set."""
        return {
            name: value for name in ("icc_profile", "exif", "xmp", "dpi") if (value := getattr(self, name))
        }


@dataclass(frozen=True)
class Raster:
    """Pixels in the displayed orientation, with the file's own values and dtype."""

    pixels: np.ndarray  # (H, W, C): the colour bands, then any others
    color_count: int  # 1 for grey or palette indices, 3 for RGB, 4 for CMYK
    format: str  # Pillow's name for it
    alpha_band: int | None = None
    palette: np.ndarray | None = None  # (N, 3) uint8, or (N, 4) with alpha
    metadata: Metadata = field(default_factory=Metadata)
    encoding: dict[str, Any] = field(default_factory=dict)  # settings and tags specific to `format`
    omitted: tuple[str, ...] = ()  # the parts of the file that encoding does not reproduce
    bit_depth: int | None = None  # if the file declares fewer bits than the dtype has
    no_data: float | None = None  # a GeoTIFF's value for pixels outside the image
    valid: np.ndarray | None = None  # (H, W) bool, a TIFF's transparency mask
    is_premultiplied: bool = False
    is_lossy: bool = False
    is_georeferenced: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def colors(self) -> np.ndarray:
        return self.pixels[..., : self.color_count]

    @property
    def alpha(self) -> np.ndarray | None:
        return None if self.alpha_band is None else self.pixels[..., self.alpha_band]

    @property
    def extra_band_count(self) -> int:
        """The number of bands that are neither colour nor alpha, such as near infrared."""
        return self.pixels.shape[2] - self.color_count - (self.alpha_band is not None)


def apply_orientation(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Returns `stored` (H, W, ...) as it is displayed under the EXIF `orientation`."""
    transpose, row_step, column_step = _ORIENTATIONS.get(orientation, (False, 1, 1))
    return np.ascontiguousarray((stored.swapaxes(0, 1) if transpose else stored)[::row_step, ::column_step])


def undo_orientation(displayed: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `apply_orientation`."""
    # The two 90° rotations are inverses of each other, and the other transforms are involutions.
    return apply_orientation(displayed, {6: 8, 8: 6}.get(orientation, orientation))


def check_size(path: Path, height: int, width: int) -> None:
    """Raises `InputError` naming `path` if `height * width` exceeds `MAX_PIXELS`."""
    if height * width > MAX_PIXELS:
        raise InputError(f"{path} is {width}×{height}, over the limit of {MAX_PIXELS // 10**6} megapixels")


def check_aspect_ratio(name: Path | str, actual: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Raises `InputError` naming `name` unless shape `actual` is `expected` scaled, to within a pixel."""
    if abs(actual[0] * expected[1] - actual[1] * expected[0]) >= max(sum(actual[:2]), sum(expected[:2])):
        raise InputError(
            f"{name} is {actual[1]}×{actual[0]}, but its photo is {expected[1]}×{expected[0]} as displayed; "
            "they must have the same aspect ratio"
        )


def resize_nearest(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns `pixels` (h, w, ...) of any dtype, resampled at the pixel centres of `shape` (H, W)."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(pixels.shape[:2], shape[:2], strict=True)
    )
    return pixels[rows].take(columns, axis=1)


def subsample(pixels: np.ndarray, count: int) -> np.ndarray:
    """Returns a view of `pixels` (H, W, ...) on a regular grid of at most about `count` pixels."""
    step = 1 + int((pixels.shape[0] * pixels.shape[1] / count) ** 0.5)
    return pixels[::step, ::step]
