"""Decides which metadata values cannot contain an image. Only those are copied to an output.

A thumbnail, preview or video would still show what was removed from the photo.
"""

import re
import struct

from PIL import ExifTags

MAX_BINARY_SIZE = 256  # bytes; fewer than 10×10 RGB pixels

# Base64 or hexadecimal, in lines of at least 16 characters. A JPEG or PNG file is longer than this.
_ENCODED_RUN = re.compile(rb"[A-Za-z0-9+/=_-]{16,}(?:(?:\s|&#x?[0-9A-Fa-f]+;|\\n)+[A-Za-z0-9+/=_-]{40,})*")
_MAX_ENCODED_RUN = 160
_CONTROL_CHARACTER = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_NUMBER_LIST = re.compile(rb"(?:\b\d{1,3}[ ,;]+){256}")  # pixel values as decimal text

_ASCII, _BINARY_TYPES, _POINTER_TYPES = 2, (1, 6, 7), (13, 18)
_USER_COMMENT = 37510
_UTF16_TAGS = range(40091, 40096)  # Windows' title, comment, author, keywords and subject
# Maker notes, DNG private data, Photoshop's resources and layers, and offsets to image data.
_IMAGE_TAGS = {37500, 50740, 34377, 37724, 273, 279, 324, 325, 330, 513, 514}
# Transfer function, GeoTIFF's tie points, keys and parameters, and rational polynomial coefficients.
_LONG_NUMERIC_TAGS = {301, 33922, 34735, 34736, 50844}
_GEOREFERENCING_TEXT_TAGS = {34737, 42113}
_IPTC_PREVIEW_DATASETS = {(2, 125), (2, 200), (2, 201), (2, 202)}


def is_plain_text(text: bytes) -> bool:
    """Returns whether `text`, in an ASCII-compatible encoding, is free of binary data, raw or encoded."""
    return not (
        _CONTROL_CHARACTER.search(text)
        or _NUMBER_LIST.search(text)
        or any(len(run[0]) > _MAX_ENCODED_RUN for run in _ENCODED_RUN.finditer(text))
    )


def is_safe_tag(tag: int, field_type: int, value: bytes) -> bool:
    """Returns whether a TIFF or EXIF entry with the raw `value` cannot contain an image."""
    if tag in _IMAGE_TAGS or field_type in _POINTER_TYPES:
        return False
    if tag in _UTF16_TAGS or (tag == _USER_COMMENT and value.startswith(b"UNICODE")):
        payload = value.removeprefix(b"UNICODE\0")
        is_big_endian = payload[::2].count(0) > payload[1::2].count(0)
        text = payload.decode("utf-16-be" if is_big_endian else "utf-16-le", "replace")
        return "\ufffd" not in text[:-1] and is_plain_text(text.encode())
    if field_type == _ASCII or tag == _USER_COMMENT:
        return tag in _GEOREFERENCING_TEXT_TAGS or is_plain_text(value)
    if field_type in _BINARY_TYPES and tag not in ExifTags.TAGS and tag not in ExifTags.GPSTAGS:
        return False
    return len(value) <= MAX_BINARY_SIZE or (tag in _LONG_NUMERIC_TAGS and field_type not in _BINARY_TYPES)


def filter_iptc(block: bytes) -> tuple[bytes, list[str]]:
    """Returns the text datasets of the IPTC-IIM `block`, and descriptions of what was omitted."""
    kept, position, has_omitted = bytearray(), 0, False
    while block[position : position + 1] == b"\x1c" and position + 5 <= len(block):
        record, dataset, size = struct.unpack_from(">BBH", block, position + 1)
        if size & 0x8000:  # an extended dataset, which only binary data needs
            break
        value = block[position + 5 : position + 5 + size]
        is_text = size <= 4 or is_plain_text(value)  # versions are 2-byte integers
        if record <= 2 and (record, dataset) not in _IPTC_PREVIEW_DATASETS and is_text:
            kept += block[position : position + 5 + size]
        else:
            has_omitted = True
        position += 5 + size
    has_omitted |= any(block[position:])
    return bytes(kept), ["the IPTC preview or binary data"] * has_omitted
