"""Converts a photo of any colour model and dtype to the RGB that the networks take, and a fill back."""

import dataclasses
import functools
import os
from dataclasses import dataclass

import cv2
import numpy as np

from threegan_jax.errors import InputError
from threegan_jax.image_files.decoding import expand_palette, read_raster
from threegan_jax.image_files.raster import Raster, subsample
from threegan_jax.image_files.value_range import (
    UINT16_MAX,
    estimate_white_level,
    expand_range,
    rescale,
    to_uint8,
)

_SAMPLE_COUNT = 1_000_000


@dataclass(frozen=True)
class Photo:
    """A raster without a palette. All arrays are in the displayed orientation."""

    raster: Raster

    @functools.cached_property
    def straight_colors(self) -> np.ndarray:
        """(H, W, color_count), not premultiplied. Dtypes other than uint8 and uint16 are scaled to uint16."""
        colors = self.raster.colors
        if colors.dtype != np.uint8:
            colors = rescale(colors, self._white_level, UINT16_MAX, np.uint16)
        if self.raster.is_premultiplied and (opacity := self.opacity) is not None:
            straight = colors / np.maximum(opacity, np.float32(1 / UINT16_MAX))[..., None]
            colors = np.rint(straight.clip(max=np.iinfo(colors.dtype).max)).astype(colors.dtype)
        return colors

    @functools.cached_property
    def native_rgb(self) -> np.ndarray:
        """(H, W, 3): uint8 for a file of up to 8 bits, and otherwise uint16."""
        return to_rgb(self.straight_colors)

    @property
    def rgb(self) -> np.ndarray:
        """(H, W, 3) uint8, scaled to the full range if a 16-bit file uses only its low bits."""
        if self.native_rgb.dtype == np.uint8:
            return self.native_rgb
        return to_uint8(expand_range(self.native_rgb, self.transparent)[0])

    @property
    def opacity(self) -> np.ndarray | None:
        """(H, W) float32 in [0, 1], the alpha band."""
        alpha = self.raster.alpha
        return None if alpha is None else rescale(alpha, self._alpha_white_level, 1, np.float32)

    @property
    def transparent(self) -> np.ndarray | None:
        """(H, W) bool: more than half transparent, "no data", NaN, or outside a TIFF's mask."""
        alpha, missing = self.raster.alpha, self.missing
        if alpha is None:
            return missing
        transparent = alpha <= self._alpha_white_level / 2
        return transparent if missing is None else transparent | missing

    @property
    def missing(self) -> np.ndarray | None:
        """(H, W) bool: "no data", NaN, or outside a TIFF's mask. None if the file can mark none of these."""
        raster, masks = self.raster, []
        if raster.no_data is not None:
            masks.append((raster.colors == raster.no_data).all(axis=-1))
        if raster.pixels.dtype.kind == "f":
            masks.append(np.isnan(raster.colors).any(axis=-1))
        if raster.valid is not None:
            masks.append(~raster.valid)
        return functools.reduce(np.logical_or, masks) if masks else None

    def apply_fill(self, rgb: np.ndarray, mask: np.ndarray, *, opaque: bool = False) -> Raster:
        """Returns the raster with the colours of `rgb` under `mask`. Values outside `mask` are unchanged.

        Args:
            rgb: (H, W, 3), with the dtype and range of `native_rgb`.
            mask: (H, W) bool.
            opaque: also make the pixels under `mask` opaque.
        """
        raster = self.raster
        is_plain_rgb = raster.pixels.shape[2] == raster.color_count == 3 and raster.pixels.dtype == rgb.dtype
        if is_plain_rgb and raster.no_data is None and raster.bit_depth is None:
            pixels = cv2.copyTo(rgb, mask.view(np.uint8), raster.pixels.copy())
        else:
            pixels = raster.pixels.copy()
            pixels[mask, : raster.color_count] = self._convert_fill(rgb[mask], mask, opaque)
            if raster.extra_band_count:
                self._fill_extra_bands(pixels, mask)
            if opaque and raster.alpha is not None:
                pixels[mask, raster.alpha_band] = raster.alpha.max() or self._alpha_white_level
        valid = raster.valid | mask if opaque and raster.valid is not None else raster.valid
        return dataclasses.replace(raster, pixels=pixels, valid=valid)

    @functools.cached_property
    def _white_level(self) -> int:
        """A 16-bit file keeps its values here, since `inpaint` estimates their range outside the mask."""
        raster = self.raster
        if raster.bit_depth:
            return 2**raster.bit_depth - 1
        if raster.pixels.dtype in (np.uint8, np.uint16):
            return np.iinfo(raster.pixels.dtype).max
        return estimate_white_level(raster.colors, self.missing)

    @property
    def _alpha_white_level(self) -> int:
        """GDAL leaves alpha at 255 when it widens the dtype."""
        alpha = self.raster.alpha
        if alpha is None or not (peak := alpha.max()):
            return self._white_level
        return 255 if peak == 255 else estimate_white_level(np.full((1, 1), peak))

    def _convert_fill(self, fill: np.ndarray, mask: np.ndarray, opaque: bool) -> np.ndarray:
        """Converts `fill` (N, 3), the pixels under `mask`, to the raster's colour model and range."""
        raster, max_value = self.raster, np.iinfo(fill.dtype).max
        if raster.color_count == 1:
            fill = cv2.cvtColor(fill[None], cv2.COLOR_RGB2GRAY).reshape(-1, 1)
        elif raster.color_count == 4:
            fill = self._convert_to_cmyk(fill, ~mask)
        if raster.is_premultiplied and not opaque and (opacity := self.opacity) is not None:
            fill = np.rint(fill * opacity[mask, None]).astype(fill.dtype)
        fill = rescale(fill, max_value, self._white_level, raster.pixels.dtype)
        if raster.no_data is not None:  # GDAL treats that value as missing in each band separately
            step = 1e-4 * self._white_level if fill.dtype.kind == "f" else 1
            fill = np.where(fill == raster.no_data, abs(raster.no_data - step), fill)
        return fill

    def _fill_extra_bands(self, pixels: np.ndarray, mask: np.ndarray) -> None:
        """Sets the extra bands of `pixels` under `mask` by linear regression on the filled colour bands."""
        raster, transparent = self.raster, self.transparent
        bands = [band for band in range(raster.color_count, pixels.shape[2]) if band != raster.alpha_band]
        visible = ~mask if transparent is None else ~(mask | transparent)
        sample = subsample(pixels, _SAMPLE_COUNT)[subsample(visible, _SAMPLE_COUNT)].astype(np.float64)
        sample = sample[np.isfinite(sample).all(axis=1)]
        if not len(sample):
            sample = np.zeros((1, pixels.shape[2]))
        colors, targets = sample[:, : raster.color_count], sample[:, bands]
        weights = np.linalg.lstsq(colors - colors.mean(axis=0), targets - targets.mean(axis=0))[0]
        fill = (pixels[mask, : raster.color_count] - colors.mean(axis=0)) @ weights + targets.mean(axis=0)
        fill = fill.clip(targets.min(axis=0), targets.max(axis=0))
        for band, values in zip(bands, fill.T, strict=True):
            pixels[mask, band] = values if pixels.dtype.kind == "f" else values.round()

    def _convert_to_cmyk(self, fill: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """Converts `fill` (N, 3) with as much K as the `visible` pixels have at the same brightness.

        Many CMYK values give one RGB value, but under a print profile only the photo's own match it.
        """
        max_value = np.iinfo(fill.dtype).max
        selected = subsample(visible, _SAMPLE_COUNT)
        rgb, cmyk = (subsample(x, _SAMPLE_COUNT)[selected] for x in (self.native_rgb, self.straight_colors))
        levels, level_indices = np.unique(rgb.max(axis=-1), return_inverse=True)
        mean_black = np.bincount(level_indices, cmyk[:, 3]) / np.bincount(level_indices)
        brightness = fill.max(axis=-1, keepdims=True)
        black = np.interp(brightness, levels, mean_black).round() if selected.any() else 0
        black = np.minimum(black, max_value - brightness).astype(np.float32)
        cmy = max_value - fill * (max_value / np.maximum(max_value - black, 1))
        return np.hstack([cmy, black]).round().astype(fill.dtype)


def read_photo(path: str | os.PathLike[str]) -> Photo:
    """Decodes the photo at `path`.

    Raises:
        InputError: if the file is missing, corrupt, too large, or in an unsupported form.
    """
    raster = expand_palette(read_raster(path))
    if raster.pixels.dtype.kind not in "uif":
        raise InputError(f"{path} holds {raster.pixels.dtype} values; save it with 8 or 16 bits a band")
    return Photo(raster)


def to_rgb(colors: np.ndarray) -> np.ndarray:
    """Returns grey, RGB or CMYK `colors` (H, W, C) as RGB (H, W, 3) of the same dtype."""
    if colors.shape[2] == 1:
        return np.repeat(colors, 3, axis=2)
    if colors.shape[2] == 4:
        inverse = ~colors
        return cv2.multiply(inverse[..., :3], to_rgb(inverse[..., 3:]), scale=1 / np.iinfo(colors.dtype).max)
    return np.ascontiguousarray(colors)
