"""Reads the images of a model as they are stored, and encodes changed texels back in the same format."""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from threegan_jax.city.formats import translate_errors
from threegan_jax.city.formats.gltf_container import open_container
from threegan_jax.city.jpeg_blocks import add_to_jpeg
from threegan_jax.city.mesh import Texture
from threegan_jax.city.references import InputDirectory
from threegan_jax.errors import InputError
from threegan_jax.image_files.encoding import encode_raster
from threegan_jax.image_files.photos import Photo, read_photo
from threegan_jax.image_files.raster import Metadata, undo_orientation

_WRITABLE_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP")
_GPU_FORMATS = {b"\xabKTX": "KTX", b"DDS ": "DDS"}


class Patch(NamedTuple):
    """New values of some texels of one image."""

    texture: Texture
    rows: np.ndarray  # (N,)
    columns: np.ndarray  # (N,)
    colors: np.ndarray  # (N, 3) at the image's depth


class TextureReader:
    """Reads external and embedded images. The glTF files that were opened last stay in memory."""

    def __init__(self, directory: InputDirectory) -> None:
        self.directory = directory
        self.open_container = functools.lru_cache(2)(functools.partial(open_container, directory))

    def read_bytes(self, texture: Texture) -> bytes:
        """Returns the encoded image, or raises `InputError`."""
        file = self.directory.root / texture.path
        try:
            if texture.image_index is None:
                return file.read_bytes()
            with translate_errors(file, "glTF"):
                return self.open_container(texture.path).read_image(texture.image_index)
        except OSError as error:
            raise InputError(f"cannot read {texture}: {error.strerror}") from error


def decode_texture(content: bytes, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the (H, W, 3) colors and the (H, W) transparency, if any, of the image file `content`.

    Raises:
        InputError: if the image called `name` is damaged, too large, or cannot be written in its format.
    """
    photo = _decode_photo(content, name)
    return photo.native_rgb, photo.transparent


def encode_texture(content: bytes, name: str, patches: Sequence[Patch]) -> bytes:
    """Returns the image file `content` with `patches` applied.

    Other texels keep their values, and in a JPEG other blocks keep their coefficients.
    """
    photo = _decode_photo(content, name)
    colors, mask = photo.native_rgb.copy(), np.zeros(photo.raster.shape, bool)
    for patch in patches:
        colors[patch.rows, patch.columns], mask[patch.rows, patch.columns] = patch.colors, True
    if photo.raster.format == "JPEG":
        rows, columns = np.nonzero(mask)
        return add_to_jpeg(content, rows, columns, colors[mask].astype(np.float32) - photo.native_rgb[mask])
    raster = photo.apply_fill(colors, mask)
    if raster.format == "WEBP":  # lossy encoding would change every texel
        raster = dataclasses.replace(raster, is_lossy=False)
    return encode_raster(raster, raster.format)[0]


def _decode_photo(content: bytes, name: str) -> Photo:
    """Returns the pixels in their stored orientation, which is what texture coordinates address."""
    if gpu_format := _GPU_FORMATS.get(content[:4]):
        raise InputError(f"{gpu_format} textures are not supported")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "texture")
        path.write_bytes(content)
        try:
            raster = read_photo(path).raster
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from error
    if raster.format not in _WRITABLE_FORMATS or raster.color_count == 4:
        raise InputError(f"{'CMYK' if raster.color_count == 4 else raster.format} textures are not supported")
    pixels = undo_orientation(raster.pixels, raster.metadata.orientation)
    metadata = Metadata(icc_profile=raster.metadata.icc_profile)
    return Photo(dataclasses.replace(raster, pixels=pixels, metadata=metadata))
