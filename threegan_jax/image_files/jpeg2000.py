"""JPEG 2000 files. imagecodecs handles the codestream, and this module the boxes."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from threegan_jax.errors import InputError
from threegan_jax.image_files import exif
from threegan_jax.image_files.metadata_filter import is_plain_text
from threegan_jax.image_files.raster import Metadata, Raster

_JP2_SIGNATURE = b"\0\0\0\x0cjP  \r\n\x87\n"
_CODESTREAM_SIGNATURE = b"\xff\x4f\xff\x51"
_PRECISION_OFFSET = 42  # of the first component, in the codestream
_GEOJP2_UUID = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_EXIF_UUID = b"JpgTiffExif->JP2"
_CONSUMED_BOXES = {b"jP  ", b"ftyp", b"rreq", b"jp2h", b"jp2c"}
_SRGB, _GREY, _CMYK = 16, 17, 12  # enumerated colour spaces
_COLOR, _OPACITY, _PREMULTIPLIED_OPACITY, _UNSPECIFIED = 0, 1, 2, 0xFFFF  # channel types


def has_signature(header: bytes) -> bool:
    """Returns whether a file that starts with `header` is a JP2 file or a bare codestream."""
    return header.startswith((_JP2_SIGNATURE, _CODESTREAM_SIGNATURE))


def read_shape(path: Path) -> tuple[int, int]:
    """Returns the (height, width) in the header of the file at `path`."""
    with Image.open(path, formats=["JPEG2000"]) as image:
        return image.height, image.width


def decode(path: Path) -> Raster:
    """Returns the file at `path` at its own bit depth."""
    import imagecodecs

    content = path.read_bytes()
    boxes = list(_iterate_boxes(content)) if content.startswith(_JP2_SIGNATURE) else [(b"jp2c", content)]
    first_boxes = dict(reversed(boxes))
    codestream = first_boxes[b"jp2c"]
    header = dict(reversed(list(_iterate_boxes(first_boxes.get(b"jp2h", b"")))))
    color = header.get(b"colr", b"")
    icc_profile = color[3:] if color[:1] in (b"\2", b"\3") else None
    if not icc_profile and int.from_bytes(color[3:7]) == _CMYK:
        raise InputError(f"{path} is CMYK JPEG 2000; save it as RGB")
    # Given the boxes, the decoder expands a palette and converts sYCC, but would also apply the ICC profile.
    pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(codestream if icc_profile else content))
    color_count = 3 if pixels.shape[2] >= 3 else 1
    channels = list(struct.iter_unpack(">HHH", header.get(b"cdef", b"")[2:]))
    alphas = [(band, kind) for band, kind, _ in channels if kind in (_OPACITY, _PREMULTIPLIED_OPACITY)]
    if not header and pixels.shape[2] == color_count + 1:
        alphas = [(color_count, _OPACITY)]
    bit_depth = (codestream[_PRECISION_OFFSET] & 0x7F) + 1
    has_padding_bits = pixels.dtype.kind == "u" and bit_depth != 8 * pixels.itemsize and b"pclr" not in header
    if has_padding_bits and bit_depth < 8:
        pixels, has_padding_bits = np.rint(pixels * (255 / (2**bit_depth - 1))).astype(np.uint8), False
    uuids = {body[:16]: body[16:] for name, body in boxes if name == b"uuid"}
    copied = [box for box in boxes if _is_safe_box(*box)]
    omitted = [
        f"the JPEG 2000 box {name.decode('latin-1')!r}"
        for name, body in boxes
        if name not in _CONSUMED_BOXES
        and (name, body) not in copied
        and body[:16] not in (_XMP_UUID, _EXIF_UUID)
    ]
    return Raster(
        pixels,
        color_count,
        "JPEG2000",
        alpha_band=alphas[0][0] if alphas else None,
        metadata=Metadata(icc_profile=icc_profile, exif=uuids.get(_EXIF_UUID), xmp=uuids.get(_XMP_UUID)),
        encoding={"boxes": copied, "resolution": header.get(b"res ")},
        omitted=tuple(omitted),
        bit_depth=bit_depth if has_padding_bits else None,
        is_premultiplied=any(kind == _PREMULTIPLIED_OPACITY for _, kind in alphas),
        is_georeferenced=_GEOJP2_UUID in uuids or any(name == b"asoc" for name, _ in copied),
    )


def encode(raster: Raster) -> bytes:
    """Returns a lossless JP2 file of `raster`, which has integer grey or RGB values."""
    import imagecodecs

    pixels, metadata = raster.pixels, raster.metadata
    band_count = pixels.shape[2]
    codestream = imagecodecs.jpeg2k_encode(
        pixels[..., 0] if band_count == 1 else pixels,
        codecformat="j2k",
        reversible=True,
        planar=False,
        bitspersample=raster.bit_depth,
    )
    color_space = struct.pack(">I", _SRGB if raster.color_count == 3 else _GREY)
    channels = [(band, _COLOR, band + 1) for band in range(raster.color_count)]
    for band in range(raster.color_count, band_count):
        is_alpha, opacity = band == raster.alpha_band, _OPACITY + raster.is_premultiplied
        channels.append((band, opacity, 0) if is_alpha else (band, _UNSPECIFIED, _UNSPECIFIED))
    header: dict[bytes, Any] = {
        b"ihdr": struct.pack(">IIHBBBB", *raster.shape, band_count, codestream[_PRECISION_OFFSET], 7, 0, 0),
        b"colr": b"\2\0\0" + metadata.icc_profile if metadata.icc_profile else b"\1\0\0" + color_space,
        b"cdef": struct.pack(">H", band_count) + np.array(channels, ">u2").tobytes(),
        b"res ": raster.encoding.get("resolution"),
    }
    uuids = {_XMP_UUID: metadata.xmp, _EXIF_UUID: metadata.exif and metadata.exif.removeprefix(exif.PREFIX)}
    boxes: list[tuple[bytes, Any]] = [
        (b"ftyp", b"jp2 \0\0\0\0jp2 "),
        (b"jp2h", b"".join(_serialize_box(name, body) for name, body in header.items() if body)),
        *raster.encoding.get("boxes", ()),
        *((b"uuid", uuid + body) for uuid, body in uuids.items() if body),
        (b"jp2c", codestream),
    ]
    return b"".join([_JP2_SIGNATURE, *(_serialize_box(name, body) for name, body in boxes)])


def _is_safe_box(name: bytes, body: bytes) -> bool:
    """GeoJP2 holds a TIFF of one pixel for its tags, and GMLJP2 holds labelled XML."""
    if name == b"asoc":
        return all(_is_safe_box(*child) for child in _iterate_boxes(body))
    if name == b"uuid":
        return body.startswith(_GEOJP2_UUID)
    return name in (b"lbl ", b"xml ") and is_plain_text(body)


def _iterate_boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position + 8 <= len(content):
        size, name = struct.unpack_from(">I4s", content, position)
        start = position + 8
        if size == 1:  # a 64-bit size follows
            size, start = int.from_bytes(content[start : start + 8]), start + 8
        position = max(position + size, start) if size else len(content)
        yield name, content[start:position]


def _serialize_box(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I4s", len(body) + 8, name) + body
