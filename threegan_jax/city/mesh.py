"""The format-independent result of every reader: textured triangles, grouped into surfaces."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import mapbox_earcut
import numpy as np

from threegan_jax.city.references import InputDirectory
from threegan_jax.errors import InputError

MAX_TRIANGLES = 20_000_000


class Texture(NamedTuple):
    """One stored image."""

    path: Path  # the image file, or the glTF file that embeds the image
    image_index: int | None = None  # in the glTF `images` array, if embedded
    problem: str | None = None  # why the image cannot be read

    def __str__(self) -> str:
        suffix = "" if self.image_index is None else f"#image{self.image_index}"
        return self.path.as_posix() + suffix


class Role(enum.IntEnum):
    """What the file states about a surface."""

    UNKNOWN = 0  # the format has no semantics, so the surface may also be terrain or a tree
    BUILDING = 1  # part of a building: a wall if it is vertical
    EXCLUDED = 2  # a roof, vegetation, or a theme that is not selected


class Surface(NamedTuple):
    """The attributes that a set of triangles shares."""

    model: Path
    texture: Texture | None
    building_id: str = ""
    surface_id: str = ""
    role: Role = Role.UNKNOWN
    layer: str = ""  # separates coincident geometry, such as levels of detail and themes


@dataclass(frozen=True)
class Mesh:
    positions: np.ndarray  # (T, 3, 3) float64; readers return metres with z up
    uvs: np.ndarray  # (T, 3, 2) float64, with the origin at the image's top left corner
    surface_indices: np.ndarray  # (T,) indices into `surfaces`
    surfaces: Sequence[Surface]
    locked_textures: dict[Texture, str]  # images with users that are not in this mesh, and the reason
    problems: Sequence[str]  # the parts of the file that could not be read

    def select(self, triangles: np.ndarray) -> Mesh:
        """Returns the mesh of `triangles`, a boolean mask or an index array."""
        arrays = (array[triangles] for array in (self.positions, self.uvs, self.surface_indices))
        positions, uvs, surface_indices = arrays
        return Mesh(positions, uvs, surface_indices, self.surfaces, self.locked_textures, self.problems)

    def map_surfaces(self, function: Callable[[Surface], int]) -> np.ndarray:
        """Returns (T,) int64: `function` of each triangle's surface."""
        return np.array([function(surface) for surface in self.surfaces], np.int64)[self.surface_indices]


@dataclass
class MeshBuilder:
    """Collects polygons and triangles in the file's coordinates."""

    locked_textures: dict[Texture, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    _surfaces: dict[Surface, int] = field(default_factory=dict)
    _vertices: list[np.ndarray] = field(default_factory=list)  # (N, 5) each: x, y, z, u, v
    _parts: list[tuple[int, list[int] | None]] = field(default_factory=list)  # surface index, ring sizes
    _triangle_count: int = 0

    def add_polygon(self, surface: Surface, rings: Sequence[np.ndarray]) -> None:
        """Adds one polygon. Each ring is (N, 5) x, y, z, u, v and not closed; the exterior is first."""
        if len(rings[0]) >= 3:
            rings = [ring for ring in rings if len(ring) >= 3]
            vertices = np.concatenate(rings)
            self._add_part(surface, vertices, [len(ring) for ring in rings], len(vertices) - 2)

    def add_triangles(self, surface: Surface, triangles: np.ndarray) -> None:
        """Adds (T, 3, 5) triangles: x, y, z, u, v."""
        if len(triangles):
            self._add_part(surface, triangles.reshape(-1, 5), None, len(triangles))

    def build(self, convert: Callable[[np.ndarray], np.ndarray] | None = None) -> Mesh:
        """Returns the triangulated mesh, after `convert` has mapped all (N, 3) positions to metres."""
        vertices = np.concatenate([np.empty((0, 5)), *self._vertices])
        if convert is not None and len(vertices):
            vertices[:, :3] = convert(vertices[:, :3])
        indices, start = [], 0
        for part, (_, ring_sizes) in zip(self._vertices, self._parts, strict=True):
            is_triangulated = ring_sizes is None or len(part) == 3
            points = vertices[start : start + len(part), :3]
            indices.append(
                start + (np.arange(len(part)) if is_triangulated else _triangulate(points, ring_sizes))
            )
            start += len(part)
        triangles = vertices[np.concatenate([np.empty(0, np.int64), *indices])].reshape(-1, 3, 5)
        part_surfaces = np.array([index for index, _ in self._parts], np.int64)
        surface_indices = np.repeat(part_surfaces, [len(part) // 3 for part in indices])
        positions, uvs = triangles[..., :3], triangles[..., 3:]
        mesh = Mesh(
            positions, uvs, surface_indices, list(self._surfaces), self.locked_textures, self.problems
        )
        return mesh.select(np.isfinite(triangles).all((1, 2)))

    def _add_part(
        self, surface: Surface, vertices: np.ndarray, ring_sizes: list[int] | None, triangle_count: int
    ) -> None:
        self._triangle_count += triangle_count
        check_triangle_count(self._triangle_count)
        self._vertices.append(vertices)
        self._parts.append((self._surfaces.setdefault(surface, len(self._surfaces)), ring_sizes))


def check_triangle_count(triangle_count: int) -> None:
    """Raises `InputError` if `triangle_count` exceeds `MAX_TRIANGLES`."""
    if triangle_count > MAX_TRIANGLES:
        raise InputError(f"it has over {MAX_TRIANGLES:,} triangles, which is the limit; split it into tiles")


def find_texture(directory: InputDirectory, referrer: Path, uri: str) -> Texture:
    """Returns the image file that `uri` names in `referrer`, with a `problem` if it cannot be read."""
    try:
        return Texture(directory.resolve_uri(referrer, uri))
    except InputError as error:
        return Texture(referrer, problem=f"texture {error}")


def make_ring(points: np.ndarray, uvs: np.ndarray) -> np.ndarray:
    """Returns (N, 5) vertices from (N, 3) `points` and (N, 2) `uvs` whose origin is at the bottom left."""
    return np.column_stack([points, uvs[:, 0], 1 - uvs[:, 1]])


def concatenate_meshes(meshes: Sequence[Mesh]) -> Mesh:
    """Returns one mesh with the triangles of all `meshes`, in order."""
    offsets = np.cumsum([0, *(len(mesh.surfaces) for mesh in meshes)])
    return Mesh(
        np.concatenate([mesh.positions for mesh in meshes]),
        np.concatenate([mesh.uvs for mesh in meshes]),
        np.concatenate(
            [mesh.surface_indices + offset for mesh, offset in zip(meshes, offsets, strict=False)]
        ),
        [surface for mesh in meshes for surface in mesh.surfaces],
        {texture: reason for mesh in meshes for texture, reason in mesh.locked_textures.items()},
        [problem for mesh in meshes for problem in mesh.problems],
    )


def compute_area_vectors(positions: np.ndarray) -> np.ndarray:
    """Returns (T, 3): the normal of each of the (T, 3, 3) triangles, scaled to its area."""
    return np.cross(positions[:, 1] - positions[:, 0], positions[:, 2] - positions[:, 0]) / 2


def _triangulate(points: np.ndarray, ring_sizes: list[int] | None) -> np.ndarray:
    """Returns (3 T,) vertex indices of a planar polygon's triangles, with the exterior ring's winding."""
    if ring_sizes is None or not np.isfinite(points).all():
        return np.empty(0, np.int64)
    points = points - points[0]
    products = points[: ring_sizes[0] - 1].T @ points[1 : ring_sizes[0]]
    normal = (products - products.T)[(1, 2, 0), (2, 0, 1)]  # Newell's method
    axis = np.abs(normal).argmax()
    projected = np.ascontiguousarray(points[:, [(axis + 1) % 3, (axis + 2) % 3]])
    indices = mapbox_earcut.triangulate_float64(projected, np.cumsum(ring_sizes, dtype=np.uint32))
    return indices.astype(np.int64)[:: 1 if normal[axis] > 0 else -1]  # earcut returns counterclockwise
