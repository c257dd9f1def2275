"""Selects the crowns that occlude a building. Geometry decides on whole crowns, and never cuts one."""

import cv2
import numpy as np
from scipy.sparse import csgraph, csr_array

from threegan_jax import classes
from threegan_jax.inference.masks.crowns import count_contacts
from threegan_jax.inference.masks.grids import remove_small_components
from threegan_jax.inference.segmentation import LAWN

BORDER, BUILDING, SKY, GROUND = range(4)
MIN_BUILDING_FRACTION, MIN_SKY_FRACTION = 0.01, 0.002  # smaller components are gaps in a crown
CLOSE_UP_SKY_FRACTION = 0.1
# The energy's unit is one pixel of occluded building that is recovered.
BACKGROUND_COST = 0.2  # of removing a pixel that occludes no building
BOUNDARY_COST = 0.06  # per pixel of boundary between a removed and a kept crown, times the mean side
UNSUPPORTED_FACTOR = 2.0  # the extra boundary cost where the kept crown is above the removed one
MIN_LAWN_BELOW_BASE, MAX_LAWN_ASPECT = 0.85, 0.3  # a fraction of its area; its mean height over its width
STRAIGHT_SUPPORT, STRAIGHT_TOLERANCE = 0.3, 0.006  # of an outline's length; of the long side


def select_crowns(crowns: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Chooses the crowns to remove by a minimum cut on their adjacency graph.

    Removing a crown gains the building behind it. Separating two crowns costs the length of their boundary,
    so a canopy is divided only where it is narrow, or where much depends on it.

    Args:
        crowns: (h, w) ids from `split_crowns`.
        ids: (h, w) extended ids.

    Returns:
        (N + 1,) bool, indexed by crown id.
    """
    count, building = int(crowns.max()) + 1, _find_building(ids)
    if not building.any():
        return np.zeros(count, bool)
    crowns = crowns * ~_find_lawns(crowns, building)[crowns]
    areas = np.bincount(crowns.ravel(), minlength=count)
    overlaps = np.bincount(crowns[_estimate_occluded(ids, building)], minlength=count)
    gains = overlaps - BACKGROUND_COST * (areas - overlaps)
    boundary_cost = BOUNDARY_COST * crowns.size**0.5
    source, sink = count, count + 1
    # capacities[i, j] is the cost of removing i and keeping j.
    capacities = np.zeros((count + 2, count + 2))
    contacts = count_contacts(crowns)
    capacities[: len(contacts), : len(contacts)] = boundary_cost * contacts
    np.add.at(capacities, (crowns[1:], crowns[:-1]), UNSUPPORTED_FACTOR * boundary_cost)
    capacities[source, :count], capacities[:count, sink] = np.maximum(gains, 0), np.maximum(-gains, 0)
    capacities[0] = capacities[:, 0] = 0
    np.fill_diagonal(capacities, 0)
    graph = csr_array(np.ceil(capacities).astype(np.int32))
    residual = graph - csgraph.maximum_flow(graph, source, sink).flow
    return np.isin(np.arange(count), csgraph.breadth_first_order(residual > 0, source)[0])


def _estimate_occluded(ids: np.ndarray, building: np.ndarray) -> np.ndarray:
    """Returns (h, w) bool: the pixels of extended `ids` behind which a building probably continues."""
    sky = remove_small_components(ids == classes.SKY, MIN_SKY_FRACTION)
    ground = remove_small_components(np.isin(ids, (classes.OTHER, LAWN)), MIN_BUILDING_FRACTION)
    background = np.select([building, sky, ground], [BUILDING, SKY, GROUND], BORDER)
    above, right, below, left = (np.rot90(_cast_rays_up(np.rot90(background, n)), -n) for n in range(4))
    # In a close-up the building fills the frame, so it is behind everything that is not beside the sky.
    close_up, overhanging = sky.mean() < CLOSE_UP_SKY_FRACTION, (above == BORDER) & (below == BUILDING)
    covering = (close_up | overhanging) & (left != SKY) & (right != SKY) & (above != GROUND)
    occluded = (above == BUILDING) | (left == BUILDING) & (right == BUILDING) | covering
    for turns in 0, 1, 3:  # the base, the left side, the right side
        occluded &= ~np.rot90(_find_below_outline(np.rot90(building, turns), STRAIGHT_SUPPORT), -turns)
    return occluded | _fill_convex_hulls(building)


def _find_lawns(crowns: np.ndarray, building: np.ndarray) -> np.ndarray:
    """Returns for each id in `crowns` whether it is flat, and lies below a straight base of `building`."""
    areas = np.bincount(crowns.ravel())
    below = np.bincount(crowns[_find_below_outline(building, STRAIGHT_SUPPORT)], minlength=len(areas))
    in_column = np.zeros((len(areas), crowns.shape[1]), bool)
    in_column[crowns, np.arange(crowns.shape[1])] = True
    return (below > MIN_LAWN_BELOW_BASE * areas) & (areas < MAX_LAWN_ASPECT * in_column.sum(1) ** 2)


def find_raised_other(ids: np.ndarray) -> np.ndarray:
    """Returns (h, w) bool: OTHER above the building's base line, for a segmenter with no object head."""
    building = _find_building(ids)
    if not building.any():
        return building
    return (ids == classes.OTHER) & ~_find_below_outline(building, min_support=-np.inf)


def _find_building(ids: np.ndarray) -> np.ndarray:
    return remove_small_components(np.isin(ids, classes.BUILDING), MIN_BUILDING_FRACTION)


def _fill_convex_hulls(mask: np.ndarray) -> np.ndarray:
    hulls = np.zeros(mask.shape, np.uint8)
    for contour in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(hulls, cv2.convexHull(contour), 1)
    return hulls.view(bool)


def _cast_rays_up(background: np.ndarray) -> np.ndarray:
    """Returns for each pixel the first value of `background` at or above it that is not BORDER."""
    rows = np.where(background == BORDER, 0, np.arange(len(background))[:, None])
    return np.take_along_axis(background, np.maximum.accumulate(rows), 0)


def _find_below_outline(building: np.ndarray, min_support: float) -> np.ndarray:
    """Returns the pixels below a line fitted to the lower outline, if it has `min_support` inliers.

    A straight outline is the building's own edge. An irregular one is that of an occluder.
    """
    height, width = building.shape
    columns = np.flatnonzero(building.any(0))
    lowest = height - 1 - building[::-1, columns].argmax(0)
    tolerance = max(1.0, STRAIGHT_TOLERANCE * max(height, width))
    slopes = np.linspace(-0.3, 0.3, 61)[:, None]
    intercepts = lowest - slopes * columns
    intercept = np.quantile(intercepts, 0.9, axis=1, keepdims=True)  # porches and steps may protrude
    support = (np.abs(intercepts - intercept) <= tolerance).mean(1) - 0.1 * np.abs(slopes[:, 0])
    best = support.argmax()
    line = intercept[best] + slopes[best] * np.arange(width)
    return (np.arange(height)[:, None] > line + 0.5) & (support[best] > min_support)
