"""Reads mask images. One rule applies to all of them: find the background, and the rest is the mask."""

import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from threegan_jax.errors import InputError
from threegan_jax.image_files.background import find_foreground, get_border, is_painted
from threegan_jax.image_files.decoding import convert_pillow_image, expand_palette, read_raster
from threegan_jax.image_files.photos import Photo, to_rgb
from threegan_jax.image_files.raster import Raster, check_aspect_ratio
from threegan_jax.image_files.value_range import estimate_white_level, rescale

_ENCLOSING_BORDER_FRACTION = 0.9
_MAX_CUT_OUT_FRACTION = 0.35
_MAX_TREE_FRACTION = 0.75
_MAX_ID_COUNT = 4096


def read_mask(path: str | os.PathLike[str], shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Returns the mask in the file at `path` as (H, W) bool, in the displayed orientation.

    Args:
        path: an image file.
        shape: the photo's (H, W). A mask of the same aspect ratio is resized to it.

    Raises:
        InputError: if the file is unreadable, has no clear background, or has another aspect ratio.
    """
    return _convert_raster(read_raster(path), shape, Path(path))


def convert_mask(image: Image.Image, shape: tuple[int, ...] | None = None, name: str = "mask") -> np.ndarray:
    """Returns the mask in the Pillow `image` as (H, W) bool, by the rule of `read_mask`.

    Args:
        image: of any mode. As with `np.asarray`, an EXIF orientation is not applied.
        shape: the photo's (H, W). A mask of the same aspect ratio is resized to it.
        name: identifies `image` in error messages.
    """
    return _convert_raster(convert_pillow_image(image), shape, name)


def _convert_raster(raster: Raster, shape: tuple[int, ...] | None, name: Path | str) -> np.ndarray:
    if shape is not None:
        check_aspect_ratio(name, raster.shape, shape)
    try:
        mask = _find_mask(expand_palette(raster))
    except InputError as error:
        raise InputError(f"{name} is not a usable mask: {error}") from error
    if shape is None or mask.shape == shape[:2]:
        return mask
    interpolation = cv2.INTER_AREA if mask.shape[0] > shape[0] else cv2.INTER_LINEAR
    return cv2.resize(mask * np.uint8(255), (shape[1], shape[0]), interpolation=interpolation) > 127


def _find_mask(raster: Raster) -> np.ndarray:
    colors, is_exact = _convert_to_uint8(raster)
    alpha = raster.alpha
    if alpha is not None and _has_transparency(raster):
        opaque = alpha >= (float(alpha.min()) + float(alpha.max())) / 2
        return _find_mask_with_alpha(colors, opaque, is_exact)
    if alpha is not None and not alpha.any() and (colors == colors[0, 0]).all():  # an empty layer
        return np.zeros(raster.shape, bool)
    return find_foreground(colors, is_exact=is_exact)


def _has_transparency(raster: Raster) -> bool:
    """Some editors and lossy codecs leave alpha slightly below opaque, which marks nothing."""
    opacity = Photo(raster).opacity
    return opacity is not None and opacity.min() < 0.9 * opacity.max()


def _find_mask_with_alpha(colors: np.ndarray, opaque: np.ndarray, is_exact: bool) -> np.ndarray:
    """The background is the transparent part (strokes, a cut-out) or the opaque one (an erased photo)."""
    border_fraction, area_fraction = get_border(opaque).mean(), np.count_nonzero(opaque) / opaque.size
    if not is_painted(colors, opaque):
        is_large = area_fraction >= _MAX_CUT_OUT_FRACTION or border_fraction >= 0.5
        if is_large and not (area_fraction < _MAX_TREE_FRACTION and _is_foliage_colored(colors, opaque)):
            return ~opaque
        if not is_large and border_fraction < 1 - _ENCLOSING_BORDER_FRACTION:
            return opaque
        raise InputError(
            f"it has no clear background: the {area_fraction:.0%} that is opaque may be the occluder or what "
            "remains of the photo. Paint the occluder white on black"
        )
    brightness = colors.max(axis=-1)
    black_count = np.count_nonzero(opaque & (brightness <= 32))
    bright_count = np.count_nonzero(opaque & (brightness >= 128))
    has_white = np.count_nonzero(opaque & (colors.min(axis=-1) >= 224)) > 0.5 * bright_count
    is_two_toned = min(black_count, bright_count) > 0.001 * area_fraction * opaque.size
    if is_two_toned and (has_white or black_count > (1 - area_fraction) * opaque.size):
        # A mask on black, with transparent margins.
        return find_foreground(colors * opaque[..., None], is_exact=is_exact)
    is_erased_canvas = border_fraction > _ENCLOSING_BORDER_FRACTION and area_fraction > 0.5
    return ~opaque if is_erased_canvas else opaque


def _is_foliage_colored(colors: np.ndarray, region: np.ndarray) -> bool:
    """Returns whether most of `region` is green, as a cut-out of a tree is and a façade rarely is."""
    pixels = colors[::4, ::4][region[::4, ::4]].astype(np.float32)
    if colors.shape[-1] < 3 or not pixels.size:
        return False
    red, green, blue = pixels.T
    return bool(np.mean((green > 0.97 * red) & (green > 1.05 * blue)) > 0.5)


def _convert_to_uint8(raster: Raster) -> tuple[np.ndarray, bool]:
    """Returns (H, W, 1 or 3) uint8, and whether small differences between its values are meaningful."""
    colors = raster.colors
    if raster.color_count == 4 or raster.is_premultiplied:
        colors = to_rgb(Photo(raster).straight_colors)
    if raster.no_data and (colors[colors != raster.no_data] > 0).any():  # otherwise it is the only marking
        colors = np.where(colors == raster.no_data, np.zeros((), colors.dtype), colors)
    if colors.dtype == np.uint8:
        return colors, not raster.is_lossy
    colors = np.nan_to_num(colors, posinf=0, neginf=0)
    if colors.dtype.kind == "f" and (colors != np.rint(colors)).any():
        return _convert_scores(colors), False
    peak = max(float(colors.max()), 0)
    white_level = estimate_white_level(np.full((1, 1), int(peak)))
    scaled = rescale(colors, white_level, 255, np.uint8)
    if white_level > 255 and len(np.unique(colors[::4, ::4])) < _MAX_ID_COUNT:
        scaled = np.maximum(scaled, colors > 0)  # keeps small ids beside large ones
    return scaled, not raster.is_lossy


def _convert_scores(scores: np.ndarray) -> np.ndarray:
    """Returns probabilities, logits or resampled grey levels as uint8."""
    if scores.min() < -0.5:  # interpolation undershoots by less
        return (scores > 0) * np.uint8(255)
    peak = float(scores.max())
    if peak < 0.5:
        raise InputError(f"its highest value is {peak:.3g}, and a probability map must reach 0.5")
    return rescale(scores, 1 if peak < 2 else estimate_white_level(np.full((1, 1), int(peak))), 255, np.uint8)
