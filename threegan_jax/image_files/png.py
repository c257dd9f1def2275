"""PNG files. Pillow has no 16-bit colour modes, so imagecodecs handles 16-bit pixels."""

import dataclasses
import io
import struct
import zlib
from collections.abc import Iterator

import numpy as np
from PIL import Image, PngImagePlugin

from threegan_jax.image_files.metadata_filter import MAX_BINARY_SIZE, is_plain_text
from threegan_jax.image_files.raster import Metadata, Raster

_SIGNATURE_SIZE, _BIT_DEPTH_OFFSET, _COLOR_TYPE_OFFSET, _HEADER_SIZE = 8, 24, 25, 33
_TEXT_CHUNKS = {b"tEXt", b"zTXt", b"iTXt"}
_COPIED_CHUNKS = {b"cHRM", b"cLLI", b"gAMA", b"mDCV", b"oFFs", b"pHYs", b"sCAL", b"sRGB", b"sTER"}
# Chunks that are decoded into the raster, or that describe only the former encoding.
_CONSUMED_CHUNKS = {
    *(b"IHDR", b"PLTE", b"IDAT", b"tRNS", b"iCCP", b"eXIf", b"cICP"),
    *(b"bKGD", b"hIST", b"iDOT", b"sBIT", b"sPLT", b"tIME"),
}
_XMP_KEYWORD = b"XML:com.adobe.xmp"
# ImageMagick, GIMP and exiv2 store metadata as hexadecimal text under these keywords.
_RAW_PROFILE = b"Raw profile type "
_RAW_PROFILE_FIELDS = {
    b"exif": "exif",
    b"app1": "exif",
    b"xmp": "xmp",
    b"icc": "icc_profile",
    b"icm": "icc_profile",
}
_STRATEGY = zlib.Z_RLE  # the default takes over twice as long on photos, for 10% fewer bytes


def complete_raster(raster: Raster, image: Image.Image, content: bytes) -> Raster:
    """Adds to `raster` the 16-bit pixels, ancillary chunks and omitted parts of the file `content`."""
    chunks, omitted, metadata, has_color_key = [], [], raster.metadata, False
    for name, body in _iterate_chunks(content):
        has_color_key |= name == b"tRNS" and content[_COLOR_TYPE_OFFSET] != 3
        if name in _TEXT_CHUNKS:
            keyword, text = _decode_text(name, body)
            if (updated := _merge_profile(metadata, keyword, text)) is not None:
                metadata = updated
            elif not keyword.startswith(_RAW_PROFILE) and is_plain_text(text):
                chunks.append((name, body))
            else:
                omitted.append(f"the PNG text {keyword.decode('latin-1')!r}")
        elif name == b"cICP":
            metadata = dataclasses.replace(metadata, cicp=body[:4])
        elif name in _COPIED_CHUNKS and len(body) <= MAX_BINARY_SIZE:
            chunks.append((name, body))
        elif name == b"IEND":
            omitted += ["the data after the image"] * any(body)
        elif name not in _CONSUMED_CHUNKS:
            omitted.append(f"the PNG chunk {name.decode('latin-1')}")
    raster = dataclasses.replace(
        raster, metadata=metadata, encoding={"chunks": chunks}, omitted=tuple(omitted)
    )
    bit_depth = content[_BIT_DEPTH_OFFSET]
    if bit_depth == 16 or (bit_depth < 8 and has_color_key):  # Pillow does not scale such a key
        import imagecodecs

        pixels = np.atleast_3d(imagecodecs.png_decode(content))
        color_count = 3 if pixels.shape[2] >= 3 else 1
        alpha_band = color_count if pixels.shape[2] > color_count else None
        return dataclasses.replace(raster, pixels=pixels, color_count=color_count, alpha_band=alpha_band)
    return raster


def encode(raster: Raster) -> bytes:
    """Returns a PNG file of the uint8 or uint16 `raster`, which is grey or RGB with optional alpha."""
    pixels = raster.pixels[..., 0] if raster.pixels.shape[2] == 1 else raster.pixels
    if pixels.dtype == np.uint8:
        content = memoryview(encode_png_array(pixels))
    else:
        import imagecodecs

        content = memoryview(imagecodecs.png_encode(pixels, strategy=_STRATEGY))
    chunks = list(raster.encoding.get("chunks", ()))
    copied_names = {name for name, _ in chunks} - _TEXT_CHUNKS
    chunks += [chunk for chunk in _make_metadata_chunks(raster.metadata) if chunk[0] not in copied_names]
    file = io.BytesIO()
    file.write(content[:_HEADER_SIZE])
    for name, body in chunks:
        PngImagePlugin.putchunk(file, name, body)
    file.write(content[_HEADER_SIZE:])
    return file.getvalue()


def encode_png_array(pixels: np.ndarray, palette: np.ndarray | None = None) -> bytes:
    """Returns a PNG file without metadata.

    Args:
        pixels: (H, W) bool, uint8 or uint16, or (H, W, C) uint8.
        palette: (N, 3) uint8, to write uint8 (H, W) `pixels` as palette indices.
    """
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(palette.tobytes())
    file = io.BytesIO()
    image.save(file, "PNG", compress_type=_STRATEGY)
    return file.getvalue()


def _make_metadata_chunks(metadata: Metadata) -> Iterator[tuple[bytes, bytes]]:
    if metadata.icc_profile:
        yield b"iCCP", b"ICC Profile\0\0" + zlib.compress(metadata.icc_profile)
    if metadata.cicp:
        yield b"cICP", metadata.cicp
    if metadata.dpi:
        yield (
            b"pHYs",
            struct.pack(">IIB", *(min(round(float(x) / 0.0254), 2**31 - 1) for x in metadata.dpi), 1),
        )
    if metadata.exif:
        yield b"eXIf", metadata.exif.removeprefix(b"Exif\0\0")
    if metadata.xmp:
        yield b"iTXt", _XMP_KEYWORD + bytes(5) + metadata.xmp


def _iterate_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields (name, body). IDAT's body is empty, and IEND's is whatever follows it."""
    position = _SIGNATURE_SIZE
    while position + 8 <= len(content):
        size, name = struct.unpack_from(">I4s", content, position)
        start, position = position + 8, position + 12 + size
        if name == b"IEND":
            yield name, content[position:]
            return
        yield name, b"" if name == b"IDAT" else content[start : start + size]


def _decode_text(name: bytes, body: bytes) -> tuple[bytes, bytes]:
    """Returns the keyword and the decompressed text of a text chunk."""
    keyword, _, rest = body.partition(b"\0")
    if name == b"tEXt":
        return keyword, rest
    is_compressed, text = (
        (True, rest[1:]) if name == b"zTXt" else (any(rest[:1]), rest[2:].split(b"\0", 2)[-1])
    )
    try:
        return keyword, zlib.decompressobj().decompress(
            text, PngImagePlugin.MAX_TEXT_MEMORY
        ) if is_compressed else text
    except zlib.error:
        return keyword, text


def _merge_profile(metadata: Metadata, keyword: bytes, text: bytes) -> Metadata | None:
    """Returns `metadata` with the profile in a text chunk, or None if the chunk holds no known profile."""
    if keyword == _XMP_KEYWORD:
        field, profile = "xmp", text
    elif keyword.startswith(_RAW_PROFILE) and keyword[len(_RAW_PROFILE) :].lower() in _RAW_PROFILE_FIELDS:
        field = _RAW_PROFILE_FIELDS[keyword[len(_RAW_PROFILE) :].lower()]
        try:
            profile = bytes.fromhex(b"".join(text.split(b"\n")[3:]).decode())  # after the name and the size
        except ValueError:
            return None
    else:
        return None
    changes: dict = {field: getattr(metadata, field) or profile}
    return dataclasses.replace(metadata, **changes)
