"""JPEG files, encoded again with their own quantisation tables and subsampling."""

import dataclasses
import io
import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from threegan_jax.image_files.metadata_filter import filter_iptc, is_plain_text
from threegan_jax.image_files.raster import Raster

_DEFAULT_OPTIONS = {"quality": 95, "subsampling": 0}  # for a raster from another format
_IPTC_RESOURCE = 0x0404
_MAX_IPTC_SIZE = 65500
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # skips stuffed bytes and markers with no length
_END_OF_IMAGE, _APPLICATION_MARKERS = 0xD9, range(0xE0, 0xF0)
# Segments that `Raster.metadata` or the encoder reproduces, and the index of further images.
_KNOWN_SEGMENTS = (
    b"Exif\0",
    b"http://ns.adobe.com/xap/1.0/\0",
    b"ICC_PROFILE\0",
    b"Adobe",
    b"Photoshop 3.0\0",
    b"MPF\0",
)
_JFIF_HEADER_SIZE = 14


def complete_raster(raster: Raster, image: Any, content: bytes) -> Raster:
    """Adds to `raster` the encoder options and the omitted parts of `image`, whose file is `content`."""
    tables = [image.quantization[layer[3]] for layer in image.layer]
    subsampling = max(JpegImagePlugin.get_sampling(image), 0)  # 4:4:4, if Pillow cannot write the file's
    is_stored_as_rgb = image.mode == "RGB" and image.info.get("adobe_transform") == 0
    if image.mode == "CMYK" or is_stored_as_rgb:  # there is no luma band, so all get the finest table
        tables, subsampling = [np.min(tables, axis=0).tolist()], 0
    resources = image.info.get("photoshop", {})
    iptc, omitted = filter_iptc(resources.get(_IPTC_RESOURCE, b""))
    if resources.keys() - {_IPTC_RESOURCE} or len(iptc) > _MAX_IPTC_SIZE:
        omitted.append("the Photoshop resources")
    comment = image.info.get("comment")
    if comment and not is_plain_text(comment):
        comment = None
        omitted.append("the binary JPEG comment")
    options = {
        "qtables": tables[:2] if tables[1:2] == tables[2:] else tables,
        "subsampling": subsampling,
        "progressive": "progressive" in image.info,
        "comment": comment,
        "keep_rgb": is_stored_as_rgb,
    }
    return dataclasses.replace(
        raster,
        encoding={"options": options, "iptc": iptc if len(iptc) <= _MAX_IPTC_SIZE else b""},
        omitted=(*omitted, *_describe_unknown_parts(content)),
    )


def encode(raster: Raster) -> bytes:
    """Returns a JPEG file of the uint8 `raster`, which has only colour bands."""
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[raster.color_count]
    image = Image.frombuffer(mode, raster.shape[::-1], raster.pixels, "raw", mode, 0, 1)
    options = raster.metadata.get_pillow_options() | raster.encoding.get("options", _DEFAULT_OPTIONS)
    if iptc := raster.encoding.get("iptc"):
        resource = b"8BIM" + struct.pack(">HHI", _IPTC_RESOURCE, 0, len(iptc)) + iptc + bytes(len(iptc) % 2)
        body = b"Photoshop 3.0\0" + resource
        options["extra"] = b"\xff\xed" + struct.pack(">H", len(body) + 2) + body
    file = io.BytesIO()
    image.save(file, "JPEG", **options)
    return file.getvalue()


def _describe_unknown_parts(content: bytes) -> Iterator[str]:
    position = 0
    while match := _MARKER.search(content, position):
        marker, start = match[0][1], match.end()
        if marker == _END_OF_IMAGE:
            if content[start:].strip(b"\0\xff\r\n"):
                yield "the data after the image (a second image, HDR gain map, depth map or video)"
            return
        position = start + int.from_bytes(content[start : start + 2])
        body = content[start + 2 : position]
        if body.startswith((b"JFIF\0", b"JFXX\0")):
            if any(body[_JFIF_HEADER_SIZE:]):
                yield "the JFIF thumbnail"
        elif marker in _APPLICATION_MARKERS and not body.startswith(_KNOWN_SEGMENTS):
            yield f"the APP{marker - _APPLICATION_MARKERS.start} segment"
