"""Decodes TIFF files, including GeoTIFF and Cloud Optimized GeoTIFF, and records their layout and tags."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from threegan_jax.errors import InputError
from threegan_jax.image_files import exif
from threegan_jax.image_files.metadata_filter import filter_iptc, is_safe_tag
from threegan_jax.image_files.raster import Metadata, Raster
from threegan_jax.image_files.tiff_segments import decode_page

XMP, IPTC = 700, 33723
TEXT_TAGS = (270, 271, 272, 305, 306, 315, 33432)  # those that EXIF shares with TIFF
_ORIENTATION, _DESCRIPTION, _NO_DATA, _ICC_PROFILE = 274, 270, 42113, 34675
_X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 282, 283, 296
_GEOREFERENCING_TAGS = (33550, 33922, 34264, 34735)
_NOT_COPIED = {
    *(254, 255, 280, 281, 292, 293, 320, 347, 512, 529, 530, 531, 532, 50674),  # describe the former encoding
    *(_X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT, XMP, IPTC, _ICC_PROFILE),  # are written separately
    *tifffile.TIFF.TAG_FILTERED,
}
# Any other compression becomes Deflate, which is lossless.
_KEPT_COMPRESSIONS = {
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.PACKBITS,
    COMPRESSION.DEFLATE,
    COMPRESSION.ZSTD,
    COMPRESSION.LZMA,
}
_LOSSY_COMPRESSIONS = {COMPRESSION.JPEG, COMPRESSION.OJPEG}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def has_signature(header: bytes) -> bool:
    """Returns whether a file that starts with `header` is TIFF or BigTIFF."""
    return header[:2] in (b"II", b"MM")


def read_shape(path: Path) -> tuple[int, int]:
    """Returns the stored (height, width) of the first page of the file at `path`."""
    with tifffile.TiffFile(path) as file:
        return file.pages.first.imagelength, file.pages.first.imagewidth


def decode(path: Path) -> Raster:
    """Returns the first page of the file at `path`. Any other page must be an overview or a mask."""
    with tifffile.TiffFile(path) as file:
        page, others = file.pages.first, [other.aspage() for other in file.pages[1:]]
        _check_pages(page, others, path)
        color_count = _count_colors(page, path)
        pixels = _read_pixels(page)
        is_palette = page.photometric == PHOTOMETRIC.PALETTE
        no_data = _read_no_data(page)
        extras = enumerate(page.extrasamples, start=pixels.shape[2] - len(page.extrasamples))
        alpha_band, alpha_type = next((extra for extra in extras if extra[1] in _ALPHAS), (None, None))
        masks = [other for other in others if other.is_mask and not other.is_reduced]
        encoding, omitted = _read_encoding(page, others)
        has_padding_bits = 8 < page.bitspersample < 8 * pixels.itemsize and pixels.dtype.kind == "u"
        return Raster(
            pixels,
            color_count,
            "TIFF",
            alpha_band=alpha_band,
            palette=_read_palette(page, no_data) if is_palette else None,
            metadata=_read_metadata(page, path),
            encoding=encoding,
            omitted=tuple(omitted),
            bit_depth=page.bitspersample if has_padding_bits and not is_palette else None,
            no_data=None if is_palette or page.bitspersample < 8 else no_data,
            valid=_read_pixels(masks[0])[..., 0] != 0 if masks else None,
            is_premultiplied=alpha_type == EXTRASAMPLE.ASSOCALPHA,
            is_lossy=page.compression in _LOSSY_COMPRESSIONS,
            is_georeferenced=any(tag in page.tags for tag in _GEOREFERENCING_TAGS),
        )


def _check_pages(page: tifffile.TiffPage, others: Sequence[tifffile.TiffPage], path: Path) -> None:
    if page.imagedepth > 1 or any(not (other.is_reduced or other.is_mask) for other in others):
        raise InputError(f"{path} has several pages; save one as a separate file")
    ends = (start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > page.parent.filehandle.size:
        raise InputError(f"cannot read {path}: it is truncated")


def _count_colors(page: tifffile.TiffPage, path: Path) -> int:
    match page.photometric:
        case PHOTOMETRIC.MINISBLACK:  # GDAL also uses it for RGB, with green and blue as extra samples
            return 3 if page.samplesperpixel - sum(kind in _ALPHAS for kind in page.extrasamples) >= 3 else 1
        case PHOTOMETRIC.MINISWHITE | PHOTOMETRIC.PALETTE:
            return 1
        case PHOTOMETRIC.RGB:
            return 3
        case PHOTOMETRIC.YCBCR if page.compression in _LOSSY_COMPRESSIONS:  # which decode to RGB
            return 3
        case PHOTOMETRIC.SEPARATED if page.samplesperpixel >= 4:
            return 4
    raise InputError(f"{path} is in the colour space {PHOTOMETRIC(page.photometric).name}; save it as RGB")


def _read_pixels(page: tifffile.TiffPage) -> np.ndarray:
    """Returns (H, W, C). Values of fewer than 8 bits are scaled to 8, unless they are palette indices."""
    pixels = decode_page(page)
    pixels = pixels[0] if len(pixels) == 1 else np.moveaxis(pixels[..., 0], 0, -1)
    bit_depth = page.bitspersample
    if not isinstance(bit_depth, int):
        raise ValueError(f"its bands have different bit depths, {bit_depth}")
    if bit_depth < 8:
        pixels = pixels.astype(np.uint8)
        if page.photometric != PHOTOMETRIC.PALETTE:
            levels = np.linspace(0, 255, 2**bit_depth).round().astype(np.uint8)
            pixels, bit_depth = levels[pixels], 8
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = (1 if pixels.dtype.kind == "f" else 2**bit_depth - 1) - pixels[..., 0]
    return pixels


def _read_no_data(page: tifffile.TiffPage) -> float | None:
    with contextlib.suppress(ValueError):
        return float(str(page.tags.valueof(_NO_DATA)).replace(",", "."))
    return None


def _read_palette(page: tifffile.TiffPage, no_data: float | None) -> np.ndarray:
    entries = np.asarray(page.colormap).T
    entries = (entries >> 8 if entries.max() > 255 else entries).astype(np.uint8)
    if no_data is None:
        return entries
    return np.column_stack([entries, (np.arange(len(entries)) != no_data) * np.uint8(255)])


def _read_metadata(page: tifffile.TiffPage, path: Path) -> Metadata:
    byte_order = page.parent.byteorder
    with path.open("rb") as file:
        directory = exif.read_directory(
            file,
            page.offset,
            byte_order,
            is_bigtiff=page.parent.is_bigtiff,
            tags=(*TEXT_TAGS, *exif.SUBDIRECTORY_TAGS),
        )
    xmp = page.tags.valueof(XMP)
    has_resolution = _X_RESOLUTION in page.tags and page.resolutionunit != tifffile.RESUNIT.NONE
    return Metadata(
        orientation=int(page.tags.valueof(_ORIENTATION, 1)),
        icc_profile=page.iccprofile,
        exif=exif.serialize_exif(directory, byte_order) if directory else None,
        xmp=xmp.encode() if isinstance(xmp, str) else xmp,
        dpi=page.get_resolution("inch") if has_resolution else None,
    )


def _read_encoding(
    page: tifffile.TiffPage, others: Sequence[tifffile.TiffPage]
) -> tuple[dict[str, Any], list[str]]:
    """Returns `Raster.encoding` for `tiff_encoding.encode`, and descriptions of what it omits."""
    is_kept = page.compression in _KEPT_COMPRESSIONS
    options: dict[str, Any] = {
        "compression": page.compression if is_kept else COMPRESSION.ADOBE_DEFLATE,
        "predictor": page.predictor,
        "tile": (page.tilelength, page.tilewidth) if page.is_tiled else None,
    }
    skipped = set(_NOT_COPIED)
    if page.photometric == PHOTOMETRIC.PALETTE or page.bitspersample < 8:  # values and shape change
        skipped |= {_NO_DATA, _DESCRIPTION} if page.is_shaped else {_NO_DATA}
    if page.photometric != PHOTOMETRIC.PALETTE:
        options["extrasamples"] = page.extrasamples
        if page.photometric == PHOTOMETRIC.MINISBLACK:
            options["photometric"] = page.photometric
        if page.samplesperpixel > 1:
            options["planarconfig"] = page.planarconfig
    tags, omitted = [], ["the previews"] * bool(page.subifds)
    for tag in (tag.astuple() for tag in page.tags if tag.code not in skipped):
        code, field_type, value = int(tag[0]), int(tag[1]), tag[3]
        if not is_safe_tag(code, field_type, value):
            omitted.append(exif.describe_tag(code))
        else:  # tifffile terminates text itself
            tags.append((code, "s", 0, value.rstrip(b"\0"), True) if field_type == exif.ASCII else tag)
    iptc, omitted_iptc = filter_iptc(page.tags[IPTC].astuple()[3] if IPTC in page.tags else b"")
    encoding = {
        "options": options,
        "byte_order": page.parent.byteorder,  # of the values in `tags`
        "resolution": {
            "resolution": (page.tags.valueof(_X_RESOLUTION, 1), page.tags.valueof(_Y_RESOLUTION, 1)),
            "resolutionunit": page.resolutionunit,
        },
        "tags": tags,
        "iptc": iptc,
        "overview_shapes": [(x.imagelength, x.imagewidth) for x in others if x.is_reduced and not x.is_mask],
    }
    if (page.parent.gdal_structural_metadata or {}).get("LAYOUT") == "IFDS_BEFORE_DATA":
        omitted.append("the block order of a COG (it is a tiled GeoTIFF with overviews)")
    return encoding, omitted + omitted_iptc
