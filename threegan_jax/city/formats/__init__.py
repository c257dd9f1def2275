"""The model formats. A reader is a module with `list_references(source)` and `read_mesh(source)`."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from threegan_jax.city.coordinates import level_earth_centred
from threegan_jax.city.formats import citygml, cityjson, gltf, obj
from threegan_jax.city.formats.source import ModelSource
from threegan_jax.city.mesh import Mesh, Texture
from threegan_jax.errors import InputError

# In order of precedence: an image that models of several formats share is cleaned through the first.
READERS = {"CityGML": citygml, "CityJSON": cityjson, "glTF": gltf, "OBJ": obj}
TILESET = "3D Tiles"
MAX_FILE_GIB = {"CityGML": 16, "CityJSON": 1, "glTF": 4, "OBJ": 4, TILESET: 1}

_SUFFIXES = {".obj": "OBJ", **dict.fromkeys((".gltf", ".glb", ".b3dm", ".cmpt"), "glTF")}
_SIGNATURES = (
    ("CityGML", (".gml", ".xml", ".citygml"), re.compile(rb"<(\w+:)?CityModel\b")),
    ("CityJSON", (".json", ".jsonl", ".cityjson"), re.compile(rb'"(CityJSON|CityObjects)"')),
    (TILESET, (".json",), re.compile(rb'"geometricError"')),
)
_SIGNATURE_BYTES = 2**20


def detect_format(file: Path) -> str | None:
    """Returns a key of `READERS`, `TILESET`, or None if `file` is not a model."""
    suffix = file.suffix.lower()
    for name, suffixes, signature in _SIGNATURES:
        if suffix in suffixes:
            with file.open("rb") as stream:
                if signature.search(stream.read(_SIGNATURE_BYTES).replace(b"\0", b"")):  # also in UTF-16
                    return name
    return _SUFFIXES.get(suffix)


def list_references(source: ModelSource) -> list[Texture]:
    """Returns the external files of `source`: images, buffers and material libraries."""
    with translate_errors(source.file, source.format):
        return READERS[source.format].list_references(source)


def read_mesh(source: ModelSource) -> Mesh:
    """Returns the textured triangles of `source`, in metres with z up.

    Raises:
        InputError: if the file is invalid or exceeds a limit.
    """
    with translate_errors(source.file, source.format):
        mesh = READERS[source.format].read_mesh(source)
    mesh = mesh.select(mesh.map_surfaces(lambda surface: surface.texture is not None) > 0)
    problems = [f"{source.path}: {problem}" for problem in dict.fromkeys(mesh.problems)]
    positions = level_earth_centred(mesh.positions * source.unit)
    return dataclasses.replace(mesh, positions=positions, problems=problems)


@contextlib.contextmanager
def translate_errors(file: Path, format_name: str) -> Iterator[None]:
    """Checks the size of `file`, and turns the errors of parsing it into `InputError`."""
    if file.stat().st_size > MAX_FILE_GIB[format_name] * 2**30:
        raise InputError(f"it exceeds the limit of {MAX_FILE_GIB[format_name]} GiB for {format_name}")
    try:
        yield
    except InputError, OSError, MemoryError:
        raise
    except Exception as error:  # a missing key, an index out of range, or any decoder's own error type
        raise InputError(f"it is not valid {format_name} ({type(error).__name__}: {error})") from error
