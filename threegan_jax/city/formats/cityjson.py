"""Reads CityJSON 1 and 2, and CityJSON text sequences."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from threegan_jax.city.coordinates import project_degrees
from threegan_jax.city.formats.citygml import WALL_SURFACES
from threegan_jax.city.formats.source import ModelSource
from threegan_jax.city.mesh import Mesh, MeshBuilder, Role, Surface, Texture, find_texture, make_ring

type Json = dict[str, Any]

# The number of array levels in `boundaries` above a surface's list of rings.
_DEPTHS = {"MultiSurface": 1, "CompositeSurface": 1, "Solid": 2, "MultiSolid": 3, "CompositeSolid": 3}
_BUILDING_TYPES = {"Building", "BuildingPart", "BuildingInstallation", "BuildingConstructiveElement"}


def list_references(source: ModelSource) -> list[Texture]:
    """Returns the images that the file references."""
    return [texture for document in _load_documents(source) for texture in _find_textures(source, document)]


def read_mesh(source: ModelSource) -> Mesh:
    """Returns the textured polygons, in metres."""
    builder, transform = MeshBuilder(), {"scale": 1, "translate": 0}
    themes: set[str] = set()
    for document in _load_documents(source):
        transform = document.get("transform", transform)  # a sequence has it in its first line
        vertices = np.array(document["vertices"], np.float64).reshape(-1, 3)
        vertices = vertices * transform["scale"] + transform["translate"]
        uvs = np.array(document.get("appearance", {}).get("vertices-texture", []), np.float64).reshape(-1, 2)
        textures = _find_textures(source, document)
        for template in document.get("geometry-templates", {}).get("templates", ()):
            for _, _, _, ring_uvs in _iterate_textured_surfaces(template):
                builder.locked_textures[textures[ring_uvs[0][0]]] = "its texture is shared by instances"
        objects = document["CityObjects"]
        for object_id, city_object in objects.items():
            building_id = _find_root_id(objects, object_id)
            for geometry in city_object.get("geometry", ()):
                themes.update(geometry.get("texture", ()))
                for theme, index, rings, ring_uvs in _iterate_textured_surfaces(geometry):
                    semantics = _get_semantics(geometry, index)
                    is_wall = semantics.get("type", "WallSurface") in WALL_SURFACES
                    surface = Surface(
                        source.path,
                        textures[ring_uvs[0][0]],
                        building_id,
                        str(semantics.get("id") or "/".join(map(str, (object_id, *index)))),
                        Role.BUILDING
                        if is_wall and city_object["type"] in _BUILDING_TYPES
                        else Role.EXCLUDED,
                        f"{geometry.get('lod')}\n{theme}",
                    )
                    if len(ring_uvs[0]) != len(rings[0]) + 1:
                        builder.problems.append(f"{object_id} has the wrong number of texture coordinates")
                        continue
                    pairs = (
                        pair for pair in zip(rings, ring_uvs, strict=False) if len(pair[0]) < len(pair[1])
                    )
                    builder.add_polygon(surface, [make_ring(vertices[xyz], uvs[uv[1:]]) for xyz, uv in pairs])
    mesh = builder.build(functools.partial(project_degrees, latitude_first=False))
    selected = source.select_themes(themes)
    surfaces = [
        surface if surface.layer.partition("\n")[2] in selected else surface._replace(role=Role.EXCLUDED)
        for surface in mesh.surfaces
    ]
    return dataclasses.replace(mesh, surfaces=surfaces)


def _load_documents(source: ModelSource) -> Iterator[Json]:
    with source.file.open("rb") as file:
        if source.path.suffix.lower() == ".jsonl":
            yield from (json.loads(line) for line in file if line.strip())
        else:
            yield json.load(file)


def _find_textures(source: ModelSource, document: Json) -> list[Texture]:
    textures = document.get("appearance", {}).get("textures", ())
    return [find_texture(source.directory, source.path, texture.get("image", "")) for texture in textures]


def _find_root_id(objects: Json, object_id: str) -> str:
    """Returns the id of the building that `object_id` is a part of, or `object_id` itself."""
    visited = {object_id}
    while parents := objects[object_id].get("parents"):
        if parents[0] in visited or objects.get(parents[0], {}).get("type") not in _BUILDING_TYPES:
            break
        visited.add(object_id := parents[0])
    return object_id


def _iterate_textured_surfaces(geometry: Json) -> Iterator[tuple[str, tuple[int, ...], list, list]]:
    """Yields the theme, the index in `boundaries`, the rings and the rings' texture indices."""
    if geometry["type"] not in _DEPTHS:
        return
    surfaces: list[tuple[tuple[int, ...], list]] = [((), geometry["boundaries"])]
    for _ in range(_DEPTHS[geometry["type"]]):
        surfaces = [((*index, i), item) for index, items in surfaces for i, item in enumerate(items)]
    for theme, texture in geometry.get("texture", {}).items():
        for index, rings in surfaces:
            ring_uvs = _get_nested(texture.get("values"), index)
            if _get_nested(ring_uvs, (0, 0)) is not None:
                yield theme, index, rings, ring_uvs


def _get_semantics(geometry: Json, index: tuple[int, ...]) -> Json:
    semantics = geometry.get("semantics") or {}
    value = _get_nested(semantics.get("values"), index)
    return {} if value is None else semantics["surfaces"][value]


def _get_nested(values: Any, index: tuple[int, ...]) -> Any:
    """Returns `values[i][j]...`, or None where a null stands for a whole array."""
    for position in index:
        if not isinstance(values, list) or position >= len(values):
            return None
        values = values[position]
    return values
