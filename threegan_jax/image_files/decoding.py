"""Decodes any supported file to a `Raster`. The content determines the format, not the name."""

import contextlib
import dataclasses
import os
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from threegan_jax.errors import InputError
from threegan_jax.image_files import heif, jpeg, jpeg2000, png, tiff, webp
from threegan_jax.image_files.raster import Metadata, Raster, apply_orientation, check_size

Image.MAX_IMAGE_PIXELS = None  # `check_size` sets the limit; Pillow's own is 179 megapixels
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # Photoshop's XMP exceeds the default

_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF")
# Modules with `has_signature`, `read_shape` and `decode`, for the formats that Pillow reads incompletely.
_DECODERS = (tiff, jpeg2000, heif)
# These add what Pillow does not expose to the raster that it decoded.
_COMPLETERS = {
    "JPEG": jpeg.complete_raster,
    "PNG": png.complete_raster,
    "WEBP": webp.complete_raster,
    "AVIF": heif.complete_avif_raster,
}
_SIGNATURE_SIZE = 64


def read_raster(path: str | os.PathLike[str]) -> Raster:
    """Returns the file at `path` in its displayed orientation.

    Raises:
        InputError: if the file is missing, corrupt, too large, or in an unsupported form.
    """
    path = Path(path)
    count_pixels(path)
    with _convert_errors(path):
        signature = _read_signature(path)
        decode = next((m.decode for m in _DECODERS if m.has_signature(signature)), _decode_with_pillow)
        raster = decode(path)
    orientation = raster.metadata.orientation
    valid = None if raster.valid is None else apply_orientation(raster.valid, orientation)
    return dataclasses.replace(raster, pixels=apply_orientation(raster.pixels, orientation), valid=valid)


def count_pixels(path: Path) -> int:
    """Returns the number of pixels from the header of `path`. Raises `InputError` if it exceeds the limit."""
    with _convert_errors(path):
        signature = _read_signature(path)
        if decoder := next((module for module in _DECODERS if module.has_signature(signature)), None):
            height, width = decoder.read_shape(path)
        else:
            with Image.open(path, formats=_PILLOW_FORMATS) as image:
                width, height = image.size
    check_size(path, height, width)
    return height * width


def convert_pillow_image(image: Image.Image) -> Raster:
    """Returns the pixels of `image` as they are stored, without its metadata."""
    palette = None
    if image.mode == "P":
        bands = "RGBA" if image.has_transparency_data else "RGB"
        converted = image.copy()
        converted.apply_transparency()
        entries = np.array(converted.getpalette(bands), np.uint8).reshape(-1, len(bands))
        # Ids that were saved with an all-black palette are plain numbers.
        palette = np.pad(entries, ((0, 256 - len(entries)), (0, 0))) if entries.any() else None
    elif image.mode in ("PA", "RGBa") or (image.mode == "RGB" and "transparency" in image.info):
        converted = image.convert("RGBA")
    elif image.mode == "La" or (image.mode in ("1", "L") and "transparency" in image.info):
        converted = image.convert("LA")
    elif image.mode in ("RGBX", "YCbCr", "HSV"):
        converted = image.convert("RGB")
    else:
        converted = image.convert("L") if image.mode == "1" else image
    pixels = np.atleast_3d(np.asarray(converted))
    color_count = 4 if image.mode == "CMYK" else 3 if pixels.shape[2] >= 3 else 1
    image_format = "JPEG" if image.format == "MPO" else str(image.format)
    return Raster(
        pixels.astype(pixels.dtype.newbyteorder("="), copy=False),
        color_count,
        image_format,
        alpha_band=color_count if pixels.shape[2] > color_count else None,
        palette=palette,
        is_lossy=image_format in ("JPEG", "AVIF"),
    )


def expand_palette(raster: Raster) -> Raster:
    """Returns `raster` with its palette indices replaced by RGB or RGBA, or itself if it has no palette."""
    if raster.palette is None:
        return raster
    pixels = raster.palette[raster.pixels[..., 0]]
    if raster.alpha is not None:
        pixels = np.dstack([pixels[..., :3], raster.alpha])
    alpha_band = 3 if pixels.shape[2] == 4 else None
    return dataclasses.replace(raster, pixels=pixels, color_count=3, alpha_band=alpha_band, palette=None)


@contextlib.contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError, ImportError, MemoryError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path} is damaged, or is not a JPEG, PNG, TIFF, WebP, HEIC, AVIF or JPEG 2000 image"
        ) from error
    except Exception as error:  # the decoders' exceptions share no base class
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"
        raise InputError(f"cannot read {path}: {cause}") from error


def _read_signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_SIGNATURE_SIZE)


def _decode_with_pillow(path: Path) -> Raster:
    with Image.open(path, formats=_PILLOW_FORMATS) as image:
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise InputError(f"{path} is an animation; save one frame as a separate file")
        image.load()
        raster = dataclasses.replace(convert_pillow_image(image), metadata=_read_metadata(image))
        complete = _COMPLETERS.get(raster.format)
        return complete(raster, image, path.read_bytes()) if complete else raster


def _read_metadata(image: Image.Image) -> Metadata:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)  # falls back to the XMP
    except SyntaxError, ValueError, struct.error:  # viewers display such a photo as it is stored
        orientation = 1
    info = image.info
    return Metadata(orientation, info.get("icc_profile"), info.get("exif"), info.get("xmp"), info.get("dpi"))
