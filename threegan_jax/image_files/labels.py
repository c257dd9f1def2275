"""Reads label files as class ids, from numbers, colours, palette images and text matrices."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.image_files.class_maps import BLACK, SCHEMES, ClassMap, Value, load_class_map
from threegan_jax.image_files.decoding import read_raster
from threegan_jax.image_files.photos import to_rgb
from threegan_jax.image_files.png import encode_png_array
from threegan_jax.image_files.raster import Raster, check_aspect_ratio, resize_nearest
from threegan_jax.image_files.value_range import to_uint8

_MAX_LISTED_VALUES = 12


def read_labels(
    path: str | os.PathLike[str],
    scheme: str | os.PathLike[str] | ClassMap = "threegan",
    shape: tuple[int, ...] | None = None,
    ignored: np.ndarray | None = None,
) -> np.ndarray:
    """Returns (H, W) uint8 class ids in the displayed orientation. Transparent pixels are unlabelled.

    Args:
        path: an image, or a `.txt` matrix.
        scheme: a name in `SCHEMES`, the path of a class map, or a class map.
        shape: the photo's (H, W). Labels of the same aspect ratio are resized to it.
        ignored: (H, W) bool, pixels that are unlabelled whatever their value.

    Raises:
        InputError: if the file is unreadable, has unknown values, or has another aspect ratio.
    """
    path = Path(path)
    raster = _read_matrix(path) if path.suffix.lower() == ".txt" else read_raster(path)
    if shape is not None and raster.shape != shape[:2]:
        check_aspect_ratio(path, raster.shape, shape)
        raster = dataclasses.replace(raster, pixels=resize_nearest(raster.pixels, shape))
    class_map = scheme if isinstance(scheme, dict) else load_class_map(scheme)
    return _convert_to_ids(raster, class_map, ignored, path)


def write_labels(path: str | os.PathLike[str], ids: np.ndarray) -> None:
    """Writes `ids` (H, W) to `path` as the indices of a palette PNG."""
    write_atomically(path, encode_png_array(np.asarray(ids, np.uint8), classes.PALETTE))


def _read_matrix(path: Path) -> Raster:
    try:
        matrix = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} as rows of space-separated numbers: {error}") from error
    if not matrix.size:
        raise InputError(f"{path} is empty")
    return Raster(matrix[..., None], 1, "TEXT")


def _convert_to_ids(
    raster: Raster, class_map: ClassMap, ignored: np.ndarray | None, path: Path
) -> np.ndarray:
    """Maps each pixel to an integer code, so that only the codes in use are looked up in `class_map`."""
    codes, numbers, colors = _compute_codes(raster)
    is_labelled = np.ones(raster.shape, bool) if raster.alpha is None else raster.alpha > 0
    if raster.palette is not None and raster.palette.shape[1] == 4:
        is_labelled &= (raster.palette[:, 3] > 0)[codes]
    if ignored is not None:
        is_labelled &= ~ignored
    if raster.palette is not None and np.array_equal(raster.palette, classes.PALETTE):
        class_map = SCHEMES["ids"]  # from `write_labels`, so the class map of other files does not apply
    is_used = np.zeros(int(codes.max()) + 1, bool)
    is_used[codes[is_labelled]] = True
    used = np.flatnonzero(is_used)
    used_numbers = [] if numbers is None else numbers[used].tolist()
    if raster.color_count > 1:
        colors = np.stack([used & 255, used >> 8 & 255, used >> 16], axis=1)
    elif colors is not None:
        colors = colors[used]
    used_colors = [] if colors is None else [tuple(color) for color in colors.tolist()]
    values = _select_values(used_numbers, used_colors, class_map)
    if unknown := [value for value in values if value not in class_map]:
        raise InputError(
            f"{path} has unknown values: {_format_values(unknown)}. {_get_advice(values, raster)}"
        )
    table = np.zeros(is_used.size, np.uint8)
    table[used] = [class_map[value] for value in values]
    return np.where(is_labelled, table[codes], np.uint8(classes.UNLABELLED))


def _compute_codes(raster: Raster) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Returns (H, W) codes, and the number and palette colour of each code. RGB is packed into its code."""
    if raster.color_count > 1:
        rgb = to_rgb(raster.colors)
        packed = np.zeros((*raster.shape, 4), np.uint8)
        packed[..., :3] = to_uint8(rgb) if rgb.max() > 255 else rgb
        return packed.view("<u4")[..., 0], None, None
    band = raster.pixels[..., 0]
    if band.dtype in (np.uint8, np.uint16):
        return band, np.arange(2**16), None if raster.palette is None else raster.palette[:, :3]
    numbers = np.unique(band)
    return np.searchsorted(numbers, band), numbers, None


def _select_values(numbers: list[int], colors: list[tuple[int, ...]], class_map: ClassMap) -> Sequence[Value]:
    """Returns `numbers` or `colors`, whichever encodes the classes. Either may be empty.

    Colours take precedence, because editors renumber palettes.
    """
    if not colors:
        greys = [(number,) * 3 for number in numbers]
        return greys if _contains_all(class_map, greys) and not _contains_all(class_map, numbers) else numbers
    if _contains_all(class_map, colors):
        return colors
    levels = [color[0] for color in colors]
    if all(len(set(color)) == 1 for color in colors) and (not numbers or _contains_all(class_map, levels)):
        return levels  # numbers that were saved as grey colours
    if not numbers:
        return colors
    if not any(isinstance(value, tuple) for value in class_map):
        return numbers
    # Indices apply under an arbitrary palette, but not under a known one with an unknown colour.
    is_known_palette = any(color in class_map for color in set(colors) - {BLACK}) or _find_schemes(colors)
    return numbers if _contains_all(class_map, numbers) and not is_known_palette else colors


def _contains_all(class_map: ClassMap, values: Sequence[Value]) -> bool:
    return all(value in class_map for value in values)


def _find_schemes(values: Sequence[Value]) -> list[str]:
    return [name for name, class_map in SCHEMES.items() if _contains_all(class_map, values)]


def _format_values(values: Sequence[Value]) -> str:
    listed = [f"#{bytes(v).hex()}" if isinstance(v, tuple) else f"{v:g}" for v in values[:_MAX_LISTED_VALUES]]
    remainder = len(values) - len(listed)
    return ", ".join(listed) + (f" and {remainder} more" if remainder else "")


def _get_advice(values: Sequence[Value], raster: Raster) -> str:
    if raster.is_lossy:
        return f"Lossy {raster.format} compression changes labels: save them as PNG"
    if names := _find_schemes(values):
        return f"They match the class map {' or '.join(names)}: pass it as --class-map"
    return "Draw with hard edges in the class colours, or define the values with --class-map"
