"""WebP files. A lossless one stays lossless, and a lossy one is encoded at the highest quality."""

import dataclasses
import io
import struct

from PIL import Image

from threegan_jax.image_files.raster import Raster

_LOSSLESS_OPTIONS = {"lossless": True, "quality": 0, "method": 0}  # the least effort; more saves 5%
_LOSSY_OPTIONS = {"quality": 100, "method": 2}  # a file does not record its quality
_KNOWN_CHUNKS = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP", b"EXIF", b"XMP "}
_HEADER_SIZE = 12


def complete_raster(raster: Raster, image: Image.Image, content: bytes) -> Raster:
    """Adds to `raster` the compression and omitted parts of the file `content`."""
    names, position = [], _HEADER_SIZE
    while position + 8 <= len(content):
        name, size = struct.unpack_from("<4sI", content, position)
        names.append(name)
        position += 8 + size + size % 2
    omitted = tuple(
        f"the WebP chunk {name.decode('latin-1')!r}" for name in names if name not in _KNOWN_CHUNKS
    )
    return dataclasses.replace(raster, is_lossy=b"VP8 " in names, omitted=omitted)


def encode(raster: Raster) -> bytes:
    """Returns a WebP file of the uint8 `raster`, which is grey or RGB with optional alpha."""
    file = io.BytesIO()
    image = Image.fromarray(raster.pixels[..., 0] if raster.pixels.shape[2] == 1 else raster.pixels)
    options = _LOSSY_OPTIONS if raster.is_lossy else _LOSSLESS_OPTIONS
    image.save(file, "WEBP", exact=True, **raster.metadata.get_pillow_options(), **options)
    return file.getvalue()
