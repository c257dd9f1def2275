"""Reads Wavefront OBJ with its MTL libraries."""

import dataclasses
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from threegan_jax.city.coordinates import UP_ROTATIONS, detect_up_axis
from threegan_jax.city.formats.source import ModelSource
from threegan_jax.city.mesh import (
    Mesh,
    MeshBuilder,
    Surface,
    Texture,
    check_triangle_count,
    find_texture,
    make_ring,
)

# One option of a texture statement: up to three numbers, or one word.
_MAP_OPTION = re.compile(r"-(o|s|t|mm)((?:\s+[-+]?[\d.]+(?:e[-+]?\d+)?(?=\s)){1,3})\s+|-[a-z]+\s+\S+\s+")
_MAP_STATEMENT = re.compile("map_.*|bump|disp|decal|refl|norm")


class _Map(NamedTuple):
    texture: Texture
    scale: tuple[float, ...] = (1.0, 1.0)
    offset: tuple[float, ...] = (0.0, 0.0)


def list_references(source: ModelSource) -> list[Texture]:
    """Returns the material libraries and all images that they reference."""
    references = []
    for keyword, argument in _read_statements(source.file):
        if keyword == "mtllib":
            for library in _find_libraries(source, argument):
                references.append(library)
                if library.problem is None:
                    references += [item.texture for _, _, item in _read_maps(source, library.path)]
    return references


def read_mesh(source: ModelSource) -> Mesh:
    """Returns all faces, rotated so that z is up."""
    builder = MeshBuilder()
    point_values, uv_values = array("d"), array("d", (0, 0))  # UV 0 stands for a corner without one
    # By (object, group, material): the position index and the UV index of each corner.
    triangles: dict[tuple[str, str, str], array] = defaultdict(lambda: array("q"))
    polygons: list[tuple[tuple[str, str, str], list[int]]] = []
    maps: dict[tuple[str, str], _Map] = {}
    names, face_count = {"o": "", "g": "", "usemtl": ""}, 0
    for keyword, argument in _read_statements(source.file):
        if keyword == "v":
            x, y, z = map(float, argument.split()[:3])
            point_values.extend((x, y, z))
        elif keyword == "vt":
            uv_values.extend(map(float, [*argument.split(), "0"][:2]))
        elif keyword == "f":
            corners = _parse_face(argument, len(point_values) // 3, len(uv_values) // 2)
            key = names["o"], names["g"], names["usemtl"] if all(corners[1::2]) else "\n"
            if len(corners) == 6:
                triangles[key].extend(corners)
            else:
                polygons.append((key, corners))
            check_triangle_count(face_count := face_count + 1)
        elif keyword in names:
            names[keyword] = argument
        elif keyword == "mtllib":
            for library in _find_libraries(source, argument):
                if library.problem is None:
                    maps |= {(name, kind): item for name, kind, item in _read_maps(source, library.path)}
    points, uvs = np.array(point_values).reshape(-1, 3), np.array(uv_values).reshape(-1, 2)

    def make_part(key: tuple[str, str, str], corners: array | list[int]) -> tuple[Surface, np.ndarray]:
        item = next(
            (maps[key[2], kind] for kind in ("map_kd", "map_ke", "map_ka") if (key[2], kind) in maps), None
        )
        indices = np.array(corners, np.int64).reshape(-1, 2)
        part_uvs = uvs[indices[:, 1]] if item is None else uvs[indices[:, 1]] * item.scale + item.offset
        surface = Surface(source.path, None if item is None else item.texture, *key[:2])
        return surface, make_ring(points[indices[:, 0]], part_uvs)

    for key, indices in triangles.items():
        surface, vertices = make_part(key, indices)
        builder.add_triangles(surface, vertices.reshape(-1, 3, 5))
    for key, corners in polygons:
        surface, vertices = make_part(key, corners)
        builder.add_polygon(surface, [vertices])
    mesh = builder.build()
    is_textured = mesh.map_surfaces(lambda surface: surface.texture is not None) > 0
    up = source.up or (detect_up_axis(mesh.positions, is_textured) if is_textured.any() else "z")
    return dataclasses.replace(mesh, positions=mesh.positions @ UP_ROTATIONS[up].T)


def _read_statements(file: Path) -> Iterator[tuple[str, str]]:
    """Yields the lower-case keyword and the rest of each statement."""
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for line in lines:
            while line.endswith(" \\\n"):
                line = line[:-2] + next(lines, "")
            if len(parts := line.split(None, 1)) == 2:
                yield parts[0].lower(), parts[1].strip()


def _parse_face(argument: str, point_count: int, uv_count: int) -> list[int]:
    """Returns the position index and the UV index of each corner. Negative indices count from the end."""
    indices: list[int] = []
    for corner in argument.partition("#")[0].split():
        point_text, uv_text, *_ = f"{corner}/".split("/")
        point, uv = int(point_text), int(uv_text or 0)
        indices += point - 1 if point > 0 else point_count + point, uv if uv >= 0 else uv_count + uv
    return indices


def _find_libraries(source: ModelSource, argument: str) -> list[Texture]:
    """Returns the files of an `mtllib` statement: one name with spaces, or several names."""
    whole = find_texture(source.directory, source.path, argument.strip('"'))
    parts = [find_texture(source.directory, source.path, name) for name in argument.split()]
    libraries = parts if whole.problem and not all(part.problem for part in parts) else [whole]
    return [
        library._replace(
            problem=library.problem and library.problem.replace("texture", "material library", 1)
        )
        for library in libraries
    ]


def _read_maps(source: ModelSource, library: Path) -> Iterator[tuple[str, str, _Map]]:
    """Yields the material name, the keyword and the image of each texture statement."""
    material = ""
    for keyword, argument in _read_statements(source.directory.root / library):
        if keyword == "newmtl":
            material = argument
        elif _MAP_STATEMENT.fullmatch(keyword):
            options = {}
            while match := _MAP_OPTION.match(argument):
                options[match[1]] = tuple(map(float, (match[2] or "").split()))
                argument = argument[match.end() :]
            texture = find_texture(source.directory, library, argument.strip('"'))
            scale, offset = (*options.get("s", ()), 1.0, 1.0)[:2], (*options.get("o", ()), 0.0, 0.0)[:2]
            yield material, keyword, _Map(texture, scale, offset)
