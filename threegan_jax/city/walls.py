"""Finds walls in a mesh: connected, nearly coplanar, nearly vertical triangles of one building."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from threegan_jax.city.mesh import Mesh, Role, compute_area_vectors

MAX_TILT = math.radians(20)  # between a wall's plane and the vertical
MAX_NORMAL_ANGLE = math.radians(15)  # between a wall's largest triangle and each of its others
MAX_PLANE_DISTANCE = 0.3  # metres
WELD_DISTANCE = 0.03  # metres; quantised meshes store a shared vertex with different rounding
MIN_AREA = 4.0  # square metres
MIN_SIDE = 0.8  # metres
PLANAR_TILT = math.radians(2)  # modelled walls are this close to vertical; scanned surfaces are not


@dataclass(frozen=True)
class Wall:
    name: Path  # <model file>/<building>_<triangle index>, relative and without a suffix
    model: Path
    building_id: str
    surface_ids: tuple[str, ...]
    building_index: int  # walls with the same index may borrow from each other
    triangles: np.ndarray  # (T,) indices into the mesh
    coordinates: np.ndarray  # (T, 3, 2) metres right of, and down from, the top left corner
    normal: np.ndarray  # (3,) unit vector
    centre: np.ndarray  # (3,) of the bounding rectangle
    area: float
    is_modelled: bool  # False for a flat region of a photogrammetric mesh, which may be a tree

    @property
    def file_name(self) -> Path:
        """The relative path of the wall's steps, masks and labels."""
        return self.name.with_suffix(".png")

    @property
    def size(self) -> np.ndarray:
        """(2,) width and height in metres."""
        return self.coordinates.max((0, 1))


def remove_duplicate_triangles(mesh: Mesh) -> Mesh:
    """Returns `mesh` with one triangle for each set with equal image, positions and UVs, in any winding."""
    textures = {texture: index for index, texture in enumerate({s.texture for s in mesh.surfaces})}
    vertices = np.concatenate([mesh.positions, mesh.uvs], axis=2)
    keys = np.column_stack(
        [np.sort(vertices, axis=1).reshape(-1, 15), mesh.map_surfaces(lambda s: textures[s.texture])]
    )
    return mesh.select(np.sort(np.unique(keys, axis=0, return_index=True)[1]))


def find_walls(mesh: Mesh) -> list[Wall]:
    """Returns the walls of `mesh` (metres, z up), ordered by building and then by triangle index."""
    if not len(mesh.positions):
        return []
    vertex_ids, building_indices = _weld_buildings(mesh)
    vectors = compute_area_vectors(mesh.positions)
    areas = np.linalg.norm(vectors, axis=1)
    normals = vectors / np.maximum(areas, 1e-12)[:, None]
    is_candidate = (areas > 1e-9) & (np.abs(normals[:, 2]) < math.sin(MAX_TILT))
    is_candidate &= mesh.map_surfaces(lambda surface: surface.role) != Role.EXCLUDED
    first_triangles: dict[Path, int] = {}
    for surface_index, triangle in zip(*np.unique(mesh.surface_indices, return_index=True), strict=True):
        model = mesh.surfaces[surface_index].model
        first_triangles[model] = min(triangle, first_triangles.get(model, triangle))
    walls = []
    for triangles in _grow_regions(mesh.positions, vertex_ids, normals, areas, is_candidate):
        if (area := float(areas[triangles].sum())) < MIN_AREA:
            continue
        normal = vectors[triangles].sum(0)
        normal /= np.linalg.norm(normal)
        right = np.array([-normal[1], normal[0], 0]) / math.hypot(*normal[:2])
        axes = np.array([right, np.cross(right, normal)])
        points = mesh.positions[triangles]
        coordinates = (points - points[0, 0]) @ axes.T
        low, high = coordinates.min((0, 1)), coordinates.max((0, 1))
        if (high - low).min() < MIN_SIDE:
            continue
        surfaces = [mesh.surfaces[index] for index in np.unique(mesh.surface_indices[triangles])]
        model, building_index = surfaces[0].model, int(building_indices[triangles[0]])
        building_id = surfaces[0].building_id
        stem = re.sub(r"[^A-Za-z0-9-]+", "_", building_id).strip("_-")[:60] or "wall"
        tilt = np.average(np.abs(normals[triangles, 2]), weights=areas[triangles])
        wall = Wall(
            name=model / f"{stem}_{triangles[0] - first_triangles[model]:06}",
            model=model,
            building_id=building_id,
            surface_ids=tuple(dict.fromkeys(surface.surface_id for surface in surfaces)),
            building_index=building_index,
            triangles=triangles,
            coordinates=coordinates - low,
            normal=normal,
            centre=points[0, 0] + (low + high) / 2 @ axes,
            area=area,
            is_modelled=surfaces[0].role == Role.BUILDING or bool(tilt < math.sin(PLANAR_TILT)),
        )
        walls.append(wall)
    return sorted(walls, key=lambda wall: (wall.building_index, wall.triangles[0]))


def label_graph_components(node_count: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns (node_count,) component indices of the undirected graph with the given edges."""
    graph = sparse.coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(node_count,) * 2)
    return connected_components(graph, directed=False)[1]


def _weld_buildings(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Returns (T, 3) vertex ids, which are never shared between buildings, and (T,) building indices.

    In a format without semantics, each connected part of an object is a building.
    """
    objects: dict[tuple, int] = {}
    object_indices = mesh.map_surfaces(
        lambda s: objects.setdefault((s.model, s.building_id, s.layer), len(objects))
    )
    points = np.column_stack([mesh.positions.reshape(-1, 3), np.repeat(object_indices, 3)])
    points, inverse = np.unique(points, axis=0, return_inverse=True)
    _, neighbours = KDTree(points).query(points, k=4, distance_upper_bound=WELD_DISTANCE)
    sources, columns = np.nonzero(neighbours < len(points))
    vertex_ids = label_graph_components(len(points), sources, neighbours[sources, columns])[inverse].reshape(
        -1, 3
    )
    parts = label_graph_components(len(points), vertex_ids[:, :2].ravel(), vertex_ids[:, 1:].ravel())
    is_unknown = mesh.map_surfaces(lambda surface: surface.role) == Role.UNKNOWN
    return vertex_ids, np.where(is_unknown, len(objects) + parts[vertex_ids[:, 0]], object_indices)


def _grow_regions(
    positions: np.ndarray, vertex_ids: np.ndarray, normals: np.ndarray, areas: np.ndarray, is_free: np.ndarray
) -> Iterator[np.ndarray]:
    """Yields the sorted triangle indices of planar regions, each grown from the largest free triangle."""
    is_free, candidates = is_free.copy(), np.flatnonzero(is_free)
    order = np.argsort(vertex_ids[candidates].ravel(), kind="stable")
    incident = candidates[order // 3]  # the triangles of vertex v are incident[starts[v]:starts[v + 1]]
    starts = np.searchsorted(vertex_ids[candidates].ravel()[order], np.arange(vertex_ids.max() + 2))
    for seed in candidates[np.argsort(-areas[candidates], kind="stable")]:
        if not is_free[seed]:
            continue
        is_free[seed] = False
        frontiers = [np.array([seed])]
        while len(frontiers[-1]):
            vertices = set(vertex_ids[frontiers[-1]].ravel().tolist())
            adjacent = np.concatenate([incident[starts[vertex] : starts[vertex + 1]] for vertex in vertices])
            adjacent = np.unique(adjacent[is_free[adjacent]])
            distances = np.abs((positions[adjacent] - positions[seed, 0]) @ normals[seed]).max(1, initial=0)
            is_parallel = normals[adjacent] @ normals[seed] > math.cos(MAX_NORMAL_ANGLE)
            frontiers.append(adjacent[is_parallel & (distances < MAX_PLANE_DISTANCE)])
            is_free[frontiers[-1]] = False
        yield np.sort(np.concatenate(frontiers))
