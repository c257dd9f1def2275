"""Reads CityGML 1, 2 and 3 as a stream. Elements are matched by local name, which the versions share."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from lxml import etree

from threegan_jax.city.coordinates import project_degrees
from threegan_jax.city.formats.source import ModelSource
from threegan_jax.city.mesh import Mesh, MeshBuilder, Role, Surface, Texture, find_texture, make_ring
from threegan_jax.errors import InputError

type Element = Any  # lxml has no type annotations

WALL_SURFACES = {"WallSurface", "Window", "Door", "WindowSurface", "DoorSurface"}
_POLYGONS = {"Polygon", "Triangle", "PolygonPatch", "Rectangle"}
_MEMBERS = {"cityObjectMember", "featureMember", "appearanceMember", "surfaceDataMember", "surfaceData"}
_EXCLUDED = re.compile(
    "(Roof|Ground|Closure|Floor|Ceiling|InteriorWall)Surface$|Room$|Furniture$|^IntBuildingInstallation$"
)


class _Context(NamedTuple):
    """What the ancestors of a geometry element state."""

    building_id: str
    surface_id: str
    role: Role
    lod: str
    ids: tuple[str, ...]  # of the element and its ancestors, any of which a texture can target
    is_instanced: bool


class _Mapping(NamedTuple):
    texture: Texture
    theme: str
    is_front: bool
    values: np.ndarray  # (N, 2) texture coordinates, or a (3, 4) world-to-texture matrix


@dataclass
class _Document:
    """Appearances may precede or follow their geometry, so both are collected before they are paired."""

    polygons: list[tuple[_Context, list[tuple[str, np.ndarray]]]] = field(default_factory=list)
    linked_contexts: dict[str, _Context] = field(default_factory=dict)  # by the target of an xlink
    ring_mappings: dict[str, list[_Mapping]] = field(default_factory=lambda: defaultdict(list))
    projections: dict[str, list[_Mapping]] = field(default_factory=lambda: defaultdict(list))
    themes: set[str] = field(default_factory=set)
    latitude_first: bool = True


def list_references(source: ModelSource) -> list[Texture]:
    """Returns the images that the file references."""
    uris = {element.text or "" for name, element in _stream_elements(source) if name == "imageURI"}
    return [find_texture(source.directory, source.path, uri) for uri in sorted(uris)]


def read_mesh(source: ModelSource) -> Mesh:
    """Returns the textured polygons, in metres."""
    document, builder, theme = _Document(), MeshBuilder(), ""
    for name, element in _stream_elements(source):
        if name in _POLYGONS:
            rings = [(_get_id(ring), _read_points(ring)) for ring in _find_all(element, "LinearRing")]
            if rings:
                document.polygons.append((_read_context(element), rings))
        elif name in ("surfaceMember", "baseSurface") or name.endswith("MultiSurface"):
            if (target := _get_attribute(element, "href")) and (context := _read_context(element)).surface_id:
                document.linked_contexts[_strip_fragment(target)] = context
        elif name == "theme":
            theme = (element.text or "").strip()
        elif name == "Appearance":
            theme = ""
        elif name in ("ParameterizedTexture", "GeoreferencedTexture"):
            texture = find_texture(source.directory, source.path, _get_text(element, "imageURI"))
            if name == "GeoreferencedTexture":
                builder.locked_textures[texture] = "its texture is also projected from above"
            else:
                _read_mappings(element, texture, theme, document)
        elif name == "Envelope" and "CRS84" in element.get("srsName", ""):
            document.latitude_first = False
    _add_polygons(source, document, builder)
    return builder.build(functools.partial(project_degrees, latitude_first=document.latitude_first))


def _stream_elements(source: ModelSource) -> Iterator[tuple[str, Element]]:
    """Yields each element with its local name once it is complete, and frees the members behind it."""
    with source.file.open("rb") as file:
        # `recover` accepts undeclared namespace prefixes. All other errors are raised below.
        parser = etree.iterparse(
            file, resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True, recover=True
        )
        for index, (_, element) in enumerate(parser):
            if index == 0 and element.getroottree().docinfo.doctype:
                raise InputError("it has a DOCTYPE, and XML entities are not supported")
            name = _strip_namespace(element.tag)
            yield name, element
            if name in _MEMBERS and (parent := element.getparent()) is not None:
                element.clear()
                if (previous := element.getprevious()) is not None and previous.tag == element.tag:
                    parent.remove(previous)
        for error in parser.error_log.filter_from_fatals():
            raise InputError(f"line {error.line} is not well-formed XML: {error.message}")


def _read_context(element: Element) -> _Context:
    building_id, surface_id, lod, ids = None, "", "", []
    is_excluded = is_instanced = False
    for ancestor in (element, *element.iterancestors()):
        name, identifier = _strip_namespace(ancestor.tag), _get_id(ancestor)
        ids += [identifier] if identifier else []
        if name in ("Building", "BuildingPart"):
            building_id = identifier or f"line{ancestor.sourceline}"
        elif name in WALL_SURFACES:
            surface_id = identifier or f"line{ancestor.sourceline}"
        elif _EXCLUDED.search(name):
            surface_id, is_excluded = identifier or name, True
        elif name.startswith("lod"):
            lod = name[:4]
        is_instanced |= name == "ImplicitGeometry"
    role = Role.EXCLUDED if is_excluded or building_id is None else Role.BUILDING
    return _Context(building_id or "", surface_id, role, lod, tuple(ids), is_instanced)


def _read_points(ring: Element) -> np.ndarray:
    """Returns (N, 3) points, or none for a two-dimensional ring."""
    children = [child for child in ring if _strip_namespace(child.tag) in ("posList", "pos", "coordinates")]
    values = _parse_numbers(" ".join(child.text or "" for child in children))
    if len(values) % 3 or any(child.get("srsDimension") == "2" for child in children):
        return np.empty((0, 3))
    return values.reshape(-1, 3)


def _read_mappings(element: Element, texture: Texture, theme: str, document: _Document) -> None:
    document.themes.add(theme)
    is_front = _get_text(element, "isFront") not in ("false", "0")
    for coordinates in _find_all(element, "TexCoordList"):
        lists = _find_all(coordinates, "textureCoordinates")
        # Version 2 names the ring in an attribute, and version 3 in a parallel list of elements.
        rings = [ring.text for ring in _find_all(coordinates, "ring")] or [uvs.get("ring") for uvs in lists]
        for ring, uvs in zip(rings, lists, strict=False):
            values = _parse_numbers(uvs.text or "")
            mapping = _Mapping(texture, theme, is_front, values[: len(values) // 2 * 2].reshape(-1, 2))
            document.ring_mappings[_strip_fragment(ring or "#?")].append(mapping)
    for generator in _find_all(element, "TexCoordGen"):
        parent = generator.getparent()
        target = parent.get("uri") or _get_text(parent.getparent(), "target")
        matrix = _parse_numbers(_get_text(generator, "worldToTexture")).reshape(3, 4)
        document.projections[_strip_fragment(target)].append(_Mapping(texture, theme, is_front, matrix))


def _add_polygons(source: ModelSource, document: _Document, builder: MeshBuilder) -> None:
    themes, mismatch_count = source.select_themes(document.themes), 0
    for own, rings in document.polygons:
        links = (document.linked_contexts[key] for key in own.ids if key in document.linked_contexts)
        context = own if own.surface_id else next(links, own)
        mappings = document.ring_mappings.get(rings[0][0], [])
        for mapping in mappings + [item for key in own.ids for item in document.projections.get(key, ())]:
            if own.is_instanced:
                builder.locked_textures[mapping.texture] = "its texture is shared by instances"
                continue
            mapped = [_map_ring(ring_id, points, mapping, document) for ring_id, points in rings]
            if mapped[0] is None:
                mismatch_count += 1
                continue
            role = context.role if mapping.theme in themes else Role.EXCLUDED
            surface_id = context.surface_id or (own.ids or ("",))[0]
            layer = f"{context.lod} {mapping.theme}"
            surface = Surface(source.path, mapping.texture, context.building_id, surface_id, role, layer)
            step = 1 if mapping.is_front else -1
            builder.add_polygon(surface, [ring[::step] for ring in mapped if ring is not None])
    if mismatch_count:
        builder.problems.append(f"{mismatch_count} polygons have the wrong number of texture coordinates")


def _map_ring(ring_id: str, points: np.ndarray, exterior: _Mapping, document: _Document) -> np.ndarray | None:
    """Returns the ring's (N, 5) vertices in the image of the `exterior` ring, or None if it has none."""
    if len(points) > 1 and (points[0] == points[-1]).all():
        points = points[:-1]
    if exterior.values.shape[1] == 4:
        projected = points @ exterior.values[:, :3].T + exterior.values[:, 3]
        return make_ring(points, projected[:, :2] / projected[:, 2:]) if projected[:, 2].all() else None
    for mapping in document.ring_mappings.get(ring_id, ()):
        if mapping[:3] == exterior[:3] and len(mapping.values) - len(points) in (0, 1):
            return make_ring(points, mapping.values[: len(points)])
    return None


@functools.lru_cache(4096)
def _strip_namespace(tag: object) -> str:
    return re.split("[}:]", tag)[-1] if isinstance(tag, str) else ""


def _strip_fragment(reference: str) -> str:
    return reference.strip().rpartition("#")[2]


def _get_attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if _strip_namespace(key) == name), "")


def _get_id(element: Element) -> str:
    return _get_attribute(element, "id")


def _find_all(element: Element, name: str) -> list[Element]:
    return [descendant for descendant in element.iter() if _strip_namespace(descendant.tag) == name]


def _get_text(element: Element, child_name: str) -> str:
    texts = (child.text or "" for child in element if _strip_namespace(child.tag) == child_name)
    return next(texts, "").strip()


def _parse_numbers(text: str) -> np.ndarray:
    return np.array(text.replace(",", " ").split(), np.float64)
