"""Encodes a region of a document as an image for the page. No layer is ever encoded whole at full size."""

import io
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from threegan_jax import classes
from threegan_jax.editor.document import Document
from threegan_jax.errors import InputError, get_choice
from threegan_jax.image_files.photos import Photo
from threegan_jax.image_files.value_range import to_uint8
from threegan_jax.inference.masks.grids import limit_shape

MAX_SIDE = 4096
THUMBNAIL_SIDE = 192
SAMPLES_PER_PIXEL = 3  # along each axis, at least, when a region is reduced
JPEG_QUALITY = 93
CHECKER_SIDE, CHECKER_LEVELS = 8, np.array([44, 60], np.uint8)  # for transparent pixels
# RGBA by index: nothing, removed, kept, never copied. They match static/layout.css.
MASK_COLORS = np.array([(0, 0, 0, 0), (255, 59, 78, 110), (47, 208, 112, 90), (255, 210, 31, 130)], np.uint8)
LAYOUT_ALPHA = 205


class Region(NamedTuple):
    """A box of the photo, and the size of the image that shows it."""

    left: int
    top: int
    right: int
    bottom: int
    width: int
    height: int


class EncodedImage(NamedTuple):
    content: bytes
    media_type: str


def encode_layer(document: Document, name: str, region: Region) -> EncodedImage:
    """Returns `region` of the layer `name`: "photo", "result", "mask" or "layout".

    Raises:
        InputError: if `region` is empty, outside the photo, or larger than `MAX_SIDE`.
    """
    height, width = document.shape
    if not (0 <= region.left < region.right <= width and 0 <= region.top < region.bottom <= height):
        raise InputError(f"{region} is empty or outside the {width}×{height} photo")
    if not all(0 < side <= MAX_SIDE for side in (region.width, region.height)):
        raise InputError(f"width and height must be from 1 to {MAX_SIDE}, got {region}")
    encoders = {
        "photo": _encode_photo,
        "result": _encode_result,
        "mask": _encode_mask,
        "layout": _encode_layout,
    }
    return get_choice("layer", name, encoders)(document, region)


def encode_thumbnail(photo: Photo) -> EncodedImage:
    """Returns all of `photo` with a long side of at most `THUMBNAIL_SIDE`."""
    height, width = shape = photo.raster.shape
    region = Region(0, 0, width, height, *limit_shape(shape, THUMBNAIL_SIDE)[::-1])
    pixels = _sample_colors(photo.native_rgb, shape, region)
    return _encode_jpeg(pixels, _sample_plane(photo.transparent, region), None)


def _encode_photo(document: Document, region: Region) -> EncodedImage:
    pixels = _sample_colors(document.image, document.shape, region)
    return _encode_jpeg(pixels, _sample_plane(document.transparent, region), document.icc_profile)


def _encode_result(document: Document, region: Region) -> EncodedImage:
    if (fill := document.fill) is None:
        return _encode_photo(document, region)
    pixels = _sample_colors(fill.image, document.shape, region)
    if fill.is_draft:  # only the filled pixels have the draft's resolution
        original = _sample_colors(document.image, document.shape, region)
        pixels = cv2.copyTo(pixels, _sample_plane(fill.mask, region).view(np.uint8), original)
    return _encode_jpeg(pixels, _sample_plane(document.transparent, region), document.icc_profile)


def _encode_mask(document: Document, region: Region) -> EncodedImage:
    revision = document.revision
    indices = np.zeros((region.height, region.width), np.uint8)
    for index, plane in enumerate((revision.mask, revision.edits.keep, revision.edits.avoid), start=1):
        indices[_sample_plane(plane, region)] = index
    return _encode_palette_png(indices, MASK_COLORS)


def _encode_layout(document: Document, region: Region) -> EncodedImage:
    revision, fill = document.revision, document.fill
    indices = np.full((region.height, region.width), classes.WALL, np.uint8)
    predicted = None if fill is None else fill.labels
    for labels in (predicted, revision.edits.layout):
        if labels is not None:
            ids = _sample_nearest(labels, document.shape, region)
            np.copyto(indices, ids, where=ids < classes.COUNT)
    indices[~_sample_plane(revision.mask, region)] = classes.COUNT
    alpha = [LAYOUT_ALPHA] * classes.COUNT + [0]
    return _encode_palette_png(indices, np.column_stack([classes.PALETTE[: len(alpha)], alpha]))


def _sample_colors(image: np.ndarray, shape: tuple[int, ...], region: Region) -> np.ndarray:
    """Returns `region` as uint8, from `image` (h, w, 3), which shows a photo of `shape` at any scale."""
    size = region.width, region.height
    if image.shape[:2] != shape:
        matrix = _make_sampling_matrix(image.shape, shape, region)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return to_uint8(cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
    crop = image[region.top : region.bottom, region.left : region.right]
    sample_size = SAMPLES_PER_PIXEL * region.width, SAMPLES_PER_PIXEL * region.height
    if crop.shape[1] > sample_size[0]:  # INTER_AREA is fast only for an integer factor
        crop = cv2.resize(crop, sample_size, interpolation=cv2.INTER_LINEAR)
    return to_uint8(cv2.resize(crop, size, interpolation=cv2.INTER_AREA))


def _sample_plane(plane: np.ndarray | None, region: Region) -> np.ndarray:
    if plane is None:
        return np.zeros((region.height, region.width), bool)
    return _sample_nearest(plane.view(np.uint8), plane.shape, region).view(bool)


def _sample_nearest(array: np.ndarray, shape: tuple[int, ...], region: Region) -> np.ndarray:
    (x_step, _, x_start), (_, y_step, y_start) = _make_sampling_matrix(array.shape, shape, region)
    rows = np.rint(y_start + y_step * np.arange(region.height)).astype(int)
    columns = np.rint(x_start + x_step * np.arange(region.width)).astype(int)
    return array.take(rows, 0, mode="clip").take(columns, 1, mode="clip")


def _make_sampling_matrix(array_shape: tuple[int, ...], shape: tuple[int, ...], region: Region) -> np.ndarray:
    """Returns the (2, 3) map from the pixels of `region` to those of an array that covers the photo."""
    scale = np.divide(array_shape[1::-1], shape[1::-1])
    step = scale * np.subtract(region[2:4], region[:2]) / region[4:]
    return np.column_stack([np.diag(step), scale * region[:2] + step / 2 - 0.5])


def _encode_jpeg(pixels: np.ndarray, transparent: np.ndarray, icc_profile: bytes | None) -> EncodedImage:
    rows, columns = np.nonzero(transparent)
    pixels[rows, columns] = CHECKER_LEVELS[(rows // CHECKER_SIDE + columns // CHECKER_SIDE) % 2, None]
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=JPEG_QUALITY, subsampling=0, icc_profile=icc_profile)
    return EncodedImage(buffer.getvalue(), "image/jpeg")


def _encode_palette_png(indices: np.ndarray, colors: np.ndarray) -> EncodedImage:
    image, buffer = Image.fromarray(indices), io.BytesIO()
    image.putpalette(colors.astype(np.uint8).tobytes(), "RGBA")
    image.save(buffer, "PNG", compress_level=1)
    return EncodedImage(buffer.getvalue(), "image/png")
