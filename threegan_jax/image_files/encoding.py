"""Encodes a `Raster` in its own format or another, without the metadata that may contain an image."""

import dataclasses
import io

import numpy as np
from PIL import Image

from threegan_jax.errors import InputError
from threegan_jax.image_files import exif, jpeg, jpeg2000, png, tiff_encoding, webp, xmp
from threegan_jax.image_files.photos import Photo, to_rgb
from threegan_jax.image_files.raster import Raster, undo_orientation
from threegan_jax.image_files.value_range import expand_range, rescale, to_uint8

_ENCODERS = {
    "JPEG": jpeg.encode,
    "JPEG2000": jpeg2000.encode,
    "PNG": png.encode,
    "TIFF": tiff_encoding.encode,
    "WEBP": webp.encode,
}
_MAX_SIDE = {"JPEG": 65500, "WEBP": 16383}
_MAX_JPEG_SEGMENT = 65500


def encode_raster(raster: Raster, output_format: str) -> tuple[bytes, list[str]]:
    """Returns the content of a file, and notes for the user on what it omits.

    Args:
        raster: without a palette, such as the result of `Photo.apply_fill`.
        output_format: a value of `directories.FORMATS`.

    Raises:
        InputError: if the format cannot be written, or cannot hold the raster's size.
    """
    if output_format not in _ENCODERS:
        raise InputError(f"cannot write {output_format}; pass --format png")
    if max(raster.shape) > _MAX_SIDE.get(output_format, np.inf):
        raise InputError(f"{output_format} is limited to {_MAX_SIDE[output_format]} pixels a side")
    if output_format != raster.format:
        raster = _convert_raster(raster, output_format)
    raster = _filter_metadata(raster)
    orientation = raster.metadata.orientation
    valid = None if raster.valid is None else undo_orientation(raster.valid, orientation)
    stored = dataclasses.replace(raster, pixels=undo_orientation(raster.pixels, orientation), valid=valid)
    notes = [f"The output omits: {'; '.join(dict.fromkeys(raster.omitted))}."] if raster.omitted else []
    return _ENCODERS[output_format](stored), notes


def _filter_metadata(raster: Raster) -> Raster:
    metadata = raster.metadata
    exif_block, omitted_exif = exif.filter_exif(metadata.exif, metadata.orientation)
    xmp_packet, omitted_xmp = xmp.filter_xmp(metadata.xmp)
    omitted = [*raster.omitted, *omitted_exif, *omitted_xmp]
    blocks = {"exif": exif_block, "xmp": xmp_packet}
    for name, block in blocks.items():
        if raster.format == "JPEG" and block and len(block) > _MAX_JPEG_SEGMENT:
            blocks[name] = None
            omitted.append(f"the {name.upper()} metadata, which is too large for JPEG")
    metadata = dataclasses.replace(metadata, exif=blocks["exif"], xmp=blocks["xmp"])
    return dataclasses.replace(raster, metadata=metadata, omitted=tuple(omitted))


def _convert_raster(raster: Raster, output_format: str) -> Raster:
    """Returns what `output_format` can hold of `raster`, with orientation 1: few viewers rotate a PNG."""
    photo, metadata, omitted = Photo(raster), raster.metadata, list(raster.omitted)
    colors, icc_profile = photo.straight_colors, metadata.icc_profile
    if raster.color_count == 4 and output_format not in ("JPEG", "TIFF"):
        colors, icc_profile = _convert_cmyk_to_rgb(colors, icc_profile), None
        omitted.append(f"the CMYK values, which {output_format} cannot hold (it is RGB)")
    if raster.color_count == 1 and output_format == "WEBP":  # stored as RGB, so a grey profile is invalid
        icc_profile = None
    if colors.dtype != np.uint8 and output_format in ("JPEG", "WEBP"):
        colors = to_uint8(expand_range(colors, photo.transparent)[0])
    if colors.dtype != raster.pixels.dtype:
        omitted.append(f"the {8 * raster.pixels.itemsize}-bit values (it has {colors.dtype})")
    opacity, missing = photo.opacity, photo.missing
    if missing is not None and missing.any():
        opacity = np.where(missing, np.float32(0), np.float32(1) if opacity is None else opacity)
    if opacity is not None and output_format == "JPEG":
        opacity = None
        omitted.append("the transparency, which JPEG cannot hold")
    lost = {
        "the extra bands": raster.extra_band_count,
        "the georeferencing (GeoTIFF tags)": raster.is_georeferenced,
        "the wide-gamut or HDR colour space": metadata.cicp and not icc_profile and output_format != "PNG",
        "the IPTC metadata": raster.encoding.get("iptc"),
    }
    alpha = [] if opacity is None else [rescale(opacity, 1, np.iinfo(colors.dtype).max, colors.dtype)]
    return Raster(
        np.dstack([colors, *alpha]) if alpha else colors,
        colors.shape[2],
        output_format,
        alpha_band=colors.shape[2] if alpha else None,
        metadata=dataclasses.replace(
            metadata, orientation=1, icc_profile=icc_profile, xmp=xmp.reset_orientation(metadata.xmp)
        ),
        omitted=(*omitted, *(part for part, is_present in lost.items() if is_present)),
    )


def _convert_cmyk_to_rgb(cmyk: np.ndarray, icc_profile: bytes | None) -> np.ndarray:
    if icc_profile is None:
        return to_rgb(cmyk)
    from PIL import ImageCms

    image = Image.frombytes("CMYK", cmyk.shape[1::-1], to_uint8(cmyk).tobytes())
    try:
        srgb = ImageCms.createProfile("sRGB")
        return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(icc_profile), srgb, outputMode="RGB"))
    except ImageCms.PyCMSError as error:
        raise InputError(f"its ICC profile cannot convert CMYK to RGB: {error}") from error
