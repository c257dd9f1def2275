"""Encodes TIFF files with the layout and tags that `tiff.decode` recorded, and with new overviews."""

import io
import struct
from typing import Any

import cv2
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, FILETYPE, PHOTOMETRIC, PLANARCONFIG

from threegan_jax.image_files import exif
from threegan_jax.image_files.raster import Raster, resize_nearest
from threegan_jax.image_files.tiff import IPTC, TEXT_TAGS, XMP

_PHOTOMETRICS = {1: PHOTOMETRIC.MINISBLACK, 3: PHOTOMETRIC.RGB, 4: PHOTOMETRIC.SEPARATED}
_SUBDIRECTORY_NAMES: dict[int, str] = dict(zip(exif.SUBDIRECTORY_TAGS, ("ExifTag", "GPSTag"), strict=True))
_PLACEHOLDER_OFFSET = 0xFFFFFFFF


def encode(raster: Raster) -> bytes:
    """Returns a TIFF file of `raster`, with its transparency mask and overviews."""
    metadata, encoding = raster.metadata, raster.encoding
    directory, byte_order, _ = exif.parse_exif(metadata.exif) if metadata.exif else ({}, "<", False)
    byte_order = encoding.get("byte_order", byte_order)
    options = {
        "photometric": _PHOTOMETRICS[raster.color_count],
        "extrasamples": [] if raster.alpha is None else [EXTRASAMPLE.UNASSALPHA],
        "compression": COMPRESSION.ADOBE_DEFLATE,
        **encoding.get("options", {}),
    }
    if raster.bit_depth:  # tifffile cannot compress packed integers
        options |= {"bitspersample": raster.bit_depth, "compression": None, "predictor": None}
    text_tags = [
        (tag, "s", 0, entry.value.rstrip(b"\0"), True)
        for tag in TEXT_TAGS
        if isinstance(entry := directory.get(tag), exif.Entry) and entry.field_type == exif.ASCII
    ]
    subdirectories = {tag: entry for tag, entry in directory.items() if isinstance(entry, dict) and entry}
    tags = [
        *encoding.get("tags", text_tags),
        *([(XMP, "B", None, metadata.xmp, True)] if metadata.xmp else []),
        *([(IPTC, 7, None, encoding["iptc"], True)] if encoding.get("iptc") else []),
        *((_SUBDIRECTORY_NAMES[tag], "I", 1, _PLACEHOLDER_OFFSET, True) for tag in subdirectories),
    ]
    resolution = {"resolution": metadata.dpi, "resolutionunit": "inch"} if metadata.dpi else {}
    first_page_options = {"iccprofile": metadata.icc_profile, "extratags": tags}
    file = io.BytesIO()
    with tifffile.TiffWriter(file, byteorder=byte_order) as writer:
        _write_page(
            writer, raster.pixels, options | first_page_options | encoding.get("resolution", resolution)
        )
        _write_mask(writer, raster.valid, raster.shape, options, FILETYPE.MASK)
        for shape in encoding.get("overview_shapes", ()):
            _write_page(
                writer, _make_overview(raster, shape), options | {"subfiletype": FILETYPE.REDUCEDIMAGE}
            )
            _write_mask(writer, raster.valid, shape, options, FILETYPE.MASK | FILETYPE.REDUCEDIMAGE)
    for tag, subdirectory in subdirectories.items():
        _append_subdirectory(file, tag, subdirectory, byte_order)
    return file.getvalue()


def _write_page(writer: tifffile.TiffWriter, pixels: np.ndarray, options: dict[str, Any]) -> None:
    if pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    else:
        options = {"planarconfig": PLANARCONFIG.CONTIG} | options
        pixels = np.moveaxis(pixels, -1, 0) if options["planarconfig"] == PLANARCONFIG.SEPARATE else pixels
    writer.write(pixels, metadata=None, software=False, **options)


def _write_mask(
    writer: tifffile.TiffWriter,
    valid: np.ndarray | None,
    shape: tuple[int, int],
    options: dict[str, Any],
    subfiletype: int,
) -> None:
    if valid is not None:
        mask_options = {
            "photometric": PHOTOMETRIC.MASK,
            "compression": COMPRESSION.ADOBE_DEFLATE,
            "tile": options.get("tile"),
            "subfiletype": subfiletype,
        }
        _write_page(writer, resize_nearest(valid, shape)[..., None], mask_options)


def _make_overview(raster: Raster, shape: tuple[int, int]) -> np.ndarray:
    """Averages pixels, unless that would mix "no data" values into the image."""
    pixels = raster.pixels
    if raster.no_data is not None or pixels.dtype not in (np.uint8, np.uint16, np.int16, np.float32):
        return resize_nearest(pixels, shape)
    bands = np.moveaxis(pixels, -1, 0)
    return np.dstack([cv2.resize(band, shape[::-1], interpolation=cv2.INTER_AREA) for band in bands])


def _append_subdirectory(file: io.BytesIO, tag: int, directory: exif.Directory, byte_order: str) -> None:
    """tifffile writes no EXIF or GPS directory, so this appends it and replaces the placeholder offset."""
    placeholder = struct.pack(f"{byte_order}HHII", tag, exif.LONG, 1, _PLACEHOLDER_OFFSET)
    entry_offset = file.getvalue().index(placeholder)
    offset = (file.seek(0, io.SEEK_END) + 1) // 2 * 2
    file.seek(offset)
    file.write(exif.serialize_directory(directory, byte_order, offset))
    file.seek(entry_offset + 8)
    file.write(struct.pack(f"{byte_order}I", offset))
