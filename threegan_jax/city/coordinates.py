"""Converts geographic, Earth-centred and Y-up coordinates to a local frame in metres with z up."""

import numpy as np

from threegan_jax.city.mesh import compute_area_vectors
from threegan_jax.errors import InputError

WGS84_RADII = np.array([6378137.0, 6378137.0, 6356752.3])
MAX_ALTITUDE = 9000.0  # metres
METRES_PER_DEGREE = 111_195.0
# Rotations that take the named axis to z. They apply to column vectors.
UP_ROTATIONS = {
    "x": np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "z": np.eye(3),
}


def project_degrees(points: np.ndarray, latitude_first: bool) -> np.ndarray:
    """Returns (N, 3) `points` as east, north and height in metres if they are geographic, else unchanged.

    The values decide, since a file's reference system may be absent or compound: in degrees, consecutive
    vertices are thousands of times closer horizontally than vertically.

    Args:
        points: (N, 3) vertices in ring order.
        latitude_first: the axis order, used if both horizontal coordinates are valid latitudes.
    """
    largest = np.nanmax(np.abs(points[:, :2]), axis=0)
    steps = np.abs(np.diff(points, axis=0))
    horizontal, vertical = steps[:, :2].max(1), steps[:, 2]
    if largest.max() > 180 or not (horizontal > 0).any() or not (vertical > 0).any():
        return points
    if np.median(horizontal[horizontal > 0]) > 2e-3 * np.median(vertical[vertical > 0]) + 2e-4:
        return points
    if largest.max() > 90:
        latitude_first = bool(largest[1] > 90)
    longitude, latitude = points.T[[1, 0] if latitude_first else [0, 1]]
    east = longitude * METRES_PER_DEGREE * np.cos(np.radians(np.nanmedian(latitude)))
    return np.column_stack([east, latitude * METRES_PER_DEGREE, points[:, 2]])


def level_earth_centred(positions: np.ndarray) -> np.ndarray:
    """Returns (T, 3, 3) `positions` in an east-north-up frame if they are Earth-centred, else unchanged."""
    if not len(positions):
        return positions
    centre = np.median(positions[:, 0], axis=0)
    if abs(np.linalg.norm(centre / WGS84_RADII) - 1) * WGS84_RADII[0] > MAX_ALTITUDE:
        return positions
    up = centre / WGS84_RADII**2
    up /= np.linalg.norm(up)
    if abs(centre[2]) < MAX_ALTITUDE:  # near the equator, or a projection with a northing of 6,370 km
        vectors = compute_area_vectors(positions)
        if _compute_alignment(vectors, up) <= _compute_alignment(vectors, np.eye(3)[2]):
            return positions
    east = np.cross([0, 0, 1], up)
    east /= np.linalg.norm(east)
    return (positions - centre) @ np.array([east, np.cross(up, east), up]).T


def detect_up_axis(positions: np.ndarray, is_textured: np.ndarray) -> str:
    """Returns "y" or "z" for (T, 3, 3) `positions` from a format that states no axis.

    Raises:
        InputError: if the geometry fits both axes.
    """
    vectors = compute_area_vectors(positions)
    areas = np.linalg.norm(vectors, axis=1)
    axes = np.eye(3)[1:]
    facing = vectors @ axes.T
    alignments = np.array([_compute_alignment(vectors, axis) for axis in axes])
    floor_excess = -(facing * (np.abs(facing) > 0.999 * areas[:, None])).sum(0)
    evidence = (
        facing.sum(0),  # terrain and buildings without a floor face up on average
        facing[is_textured].sum(0),  # floors are rarely textured
        floor_excess,  # pitched roofs have a floor that no horizontal face balances
        alignments - alignments.min(),  # walls and flat roofs are aligned with the vertical
    )
    if np.linalg.norm(vectors.sum(0)) < 0.999 * areas.sum():  # a single plane may be a wall or the ground
        for scores in evidence:
            if scores.max() > max(0.02 * areas.sum(), 3 * scores.min()):
                return "yz"[scores.argmax()]
    raise InputError("its geometry does not show whether y or z is up; pass --up y or --up z")


def _compute_alignment(area_vectors: np.ndarray, axis: np.ndarray) -> float:
    """Returns the total area of the faces that are parallel or perpendicular to the unit vector `axis`."""
    areas, projected = np.linalg.norm(area_vectors, axis=1), np.abs(area_vectors @ axis)
    return float(areas[(projected < 0.02 * areas) | (projected > 0.9998 * areas)].sum())
