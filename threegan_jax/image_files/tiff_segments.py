"""Decodes the strips or tiles of a TIFF page, including two forms from GDAL that tifffile does not."""

from collections.abc import Callable

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PLANARCONFIG

_LERC_PARAMETERS = 50674


def decode_page(page: tifffile.TiffPage) -> np.ndarray:
    """Returns (planes, H, W, samples), where planes or samples is 1."""
    is_planar = page.planarconfig == PLANARCONFIG.SEPARATE
    if page.compression == COMPRESSION.JPEG and is_planar:
        return _assemble_segments(page, _decode_jpeg_plane)
    has_alpha = page.extrasamples[-1:] == (EXTRASAMPLE.UNASSALPHA,)
    if page.compression == COMPRESSION.LERC and has_alpha and not is_planar and page.dtype == np.uint8:
        return _assemble_segments(page, _decode_lerc_with_alpha)
    return page.asarray(squeeze=False)[:, 0]


def _decode_jpeg_plane(page: tifffile.TiffPage, segment: bytes) -> np.ndarray:
    import imagecodecs

    return imagecodecs.jpeg8_decode(segment, tables=page.jpegtables)


def _decode_lerc_with_alpha(page: tifffile.TiffPage, segment: bytes) -> np.ndarray:
    """libtiff stores an alpha band of only 0 and 255 as LERC's validity mask."""
    import imagecodecs

    decompress = (bytes, imagecodecs.zlib_decode, imagecodecs.zstd_decode)
    outer_compression = page.tags.valueof(_LERC_PARAMETERS, (0, 0))[1]
    pixels, valid = imagecodecs.lerc_decode(decompress[outer_compression](segment), masks=True)
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] == page.samplesperpixel:
        return pixels
    valid = np.ones(pixels.shape[:2], bool) if valid is None else valid.reshape(pixels.shape[:2])
    return np.dstack([pixels * valid[..., None], valid * np.uint8(255)])


def _assemble_segments(
    page: tifffile.TiffPage, decode: Callable[[tifffile.TiffPage, bytes], np.ndarray]
) -> np.ndarray:
    plane_count, _, height, width, sample_count = page.shaped
    pixels = np.full((plane_count, height, width, sample_count), page.nodata, page.dtype)
    rows, columns = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    grid = (plane_count, -(-height // rows), -(-width // columns))
    file = page.parent.filehandle
    for index, (offset, size) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
        if size:  # a sparse file omits empty segments
            file.seek(offset)
            segment = file.read(size)
            plane, row, column = np.unravel_index(index, grid)
            target = pixels[plane, row * rows : (row + 1) * rows, column * columns : (column + 1) * columns]
            target[...] = np.atleast_3d(decode(page, segment))[: target.shape[0], : target.shape[1]]
    return pixels
