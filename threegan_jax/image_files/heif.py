"""HEIC and AVIF files, which are decoded only. Their outputs are PNG, to avoid a second lossy encoding."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from threegan_jax.errors import InputError
from threegan_jax.image_files.raster import Metadata, Raster
from threegan_jax.image_files.value_range import UINT16_MAX, rescale

_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}
# Boxes in the header of an AVIF file, which Pillow does not expose.
_AV1_CONFIGURATION = re.compile(rb"av1C\x81.(.)", re.DOTALL)
_COLOR_CODE_POINTS = re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL)
_FURTHER_IMAGES = re.compile(rb"thmb|tmap|auxiliary:depth")
_HIGH_BIT_DEPTH, _TWELVE_BITS = 0x40, 0x20
_SRGB_PRIMARIES, _SDR_TRANSFERS = (1, 2, 5, 6), (1, 2, 6, 13)  # H.273 codes that viewers display as sRGB
_FURTHER_IMAGES_NOTE = "the further images (thumbnails, depth maps or HDR gain maps)"


def has_signature(header: bytes) -> bool:
    """Returns whether a file that starts with `header` is HEIF with another codec than AV1."""
    brands = header[8 : int.from_bytes(header[:4])]
    return header[4:8] == b"ftyp" and brands[:4] in _HEIC_BRANDS and b"avif" not in brands


def read_shape(path: Path) -> tuple[int, int]:
    """Returns the (height, width) of the primary image in the HEIC file at `path`."""
    width, height = _open_heif(path).size
    return height, width


def decode(path: Path) -> Raster:
    """Returns the primary image in the HEIC file at `path`, rotated, and scaled to 8 or 16 bits."""
    file = _open_heif(path)
    pixels, info = np.atleast_3d(np.array(file)), file.info
    color_count = 3 if pixels.shape[2] >= 3 else 1
    profile = info.get("nclx_profile") or {}
    cicp = _make_cicp(profile.get("color_primaries", 2), profile.get("transfer_characteristics", 2))
    has_further_images = len(file) > 1 or any(info.get(key) for key in ("thumbnails", "depth_images", "aux"))
    return Raster(
        pixels,
        color_count,
        "HEIF",
        alpha_band=color_count if file.has_alpha else None,
        metadata=Metadata(1, info.get("icc_profile") or None, info.get("exif"), info.get("xmp"), cicp=cicp),
        omitted=(_FURTHER_IMAGES_NOTE,) * has_further_images,
        is_premultiplied=file.premultiplied_alpha,
        is_lossy=True,
    )


def complete_avif_raster(raster: Raster, image: Image.Image, content: bytes) -> Raster:
    """Adds to `raster` the 10-bit or 12-bit pixels and the colour space of the AVIF file `content`."""
    header = content[: content.find(b"mdat")]
    code_points = _COLOR_CODE_POINTS.search(header)
    cicp = _make_cicp(ord(code_points[1]), ord(code_points[2])) if code_points else None
    raster = dataclasses.replace(
        raster,
        metadata=dataclasses.replace(raster.metadata, cicp=cicp),
        omitted=(_FURTHER_IMAGES_NOTE,) * bool(_FURTHER_IMAGES.search(header)),
    )
    configuration = _AV1_CONFIGURATION.search(header)
    if configuration is None or not ord(configuration[1]) & _HIGH_BIT_DEPTH:
        return raster
    import imagecodecs

    pixels = np.atleast_3d(imagecodecs.avif_decode(content, index=0))
    if pixels.dtype != np.uint16:  # the box belongs to a further image
        return raster
    bit_depth = 12 if ord(configuration[1]) & _TWELVE_BITS else 10
    color_count = 3 if pixels.shape[2] >= 3 else 1
    return dataclasses.replace(
        raster,
        pixels=rescale(pixels, 2**bit_depth - 1, UINT16_MAX, np.uint16),
        color_count=color_count,
        alpha_band=color_count if pixels.shape[2] > color_count else None,
    )


def _open_heif(path: Path) -> Any:
    try:
        import pillow_heif
    except ModuleNotFoundError as error:
        raise InputError(f"{path} is HEIC, which needs the `heic` extra: pip install '.[heic]'") from error
    return pillow_heif.open_heif(path, convert_hdr_to_8bit=False)


def _make_cicp(primaries: int, transfer: int) -> bytes | None:
    """Returns the body of a PNG cICP chunk for full-range RGB, or None for sRGB."""
    if primaries in _SRGB_PRIMARIES and transfer in _SDR_TRANSFERS:
        return None
    return bytes(
        [1 if primaries == 2 else primaries, 13 if transfer == 2 else transfer, 0, 1]
    )  # 2: unspecified
