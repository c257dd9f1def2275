"""Splits vegetation into crowns: a watershed oversegments it, and similar neighbors are merged."""

import cv2
import numpy as np

from threegan_jax.inference.geometry import dilate_square, label_components, masked_blur
from threegan_jax.inference.masks.grids import compute_distance, propagate_ids, to_pixels

# As fractions of the mean side.
SEED_SPACING, COLOR_SIGMA, FRAGMENT_DISTANCE, TRUNK_WIDTH = 0.06, 0.006, 0.03, 0.04
MIN_CROWN_FRACTION = 0.006  # of the area; a smaller region always joins a neighbor
LIGHTNESS_WEIGHT = 0.25  # one crown has sunlit and shaded sides, so lightness counts less than chroma
MERGE_DISTANCE = 13.0  # in weighted CIELAB units, for regions with a wide common boundary


def split_crowns(image: np.ndarray, vegetation: np.ndarray) -> np.ndarray:
    """Assigns each vegetation pixel to a crown.

    Args:
        image: (h, w, 3) float32 RGB in [0, 1].
        vegetation: (h, w) bool.

    Returns:
        (h, w) int32 ids, consecutive from 1, and 0 outside `vegetation`.
    """
    if not vegetation.any():
        return np.zeros(vegetation.shape, np.int32)
    exposure = np.float32(0.35 / max(float(image[vegetation].mean()), 0.02))
    lab = cv2.cvtColor(np.minimum(image * exposure, 1), cv2.COLOR_RGB2Lab)
    lab[..., 0] *= LIGHTNESS_WEIGHT
    # Trunks and branches differ in color from their crown, so they are attached by position instead.
    kernel = np.ones((1, to_pixels(TRUNK_WIDTH, vegetation.shape) | 1), np.uint8)
    foliage = cv2.morphologyEx(vegetation.view(np.uint8), cv2.MORPH_OPEN, kernel).view(bool)
    colors = masked_blur(lab, foliage, COLOR_SIGMA * vegetation.size**0.5)
    regions = _merge_regions(_oversegment(colors, foliage), colors)
    regions = _attach_fragments(_attach_thin_parts(regions, vegetation & ~foliage))
    return np.searchsorted(np.union1d(regions, [0]), regions).astype(np.int32)


def count_contacts(regions: np.ndarray) -> np.ndarray:
    """Returns (N, N): the length of the boundary between each two ids of (h, w) `regions`, including 0."""
    count = int(regions.max()) + 1
    pairs = np.concatenate([(x[:-1] * count + x[1:])[x[:-1] != x[1:]] for x in (regions, regions.T)])
    contacts = np.bincount(pairs, minlength=count**2).reshape(count, count)
    return contacts + contacts.T


def _oversegment(colors: np.ndarray, vegetation: np.ndarray) -> np.ndarray:
    """Returns watershed regions from a lattice of seeds. No region spans two components of `vegetation`."""
    spacing = to_pixels(SEED_SPACING, vegetation.shape) + 2
    lattice = np.zeros(vegetation.shape, bool)
    lattice[spacing // 2 :: spacing, spacing // 2 :: spacing] = True
    seeds = lattice & vegetation
    markers = (~vegetation).astype(np.int32)  # marker 1 is the background
    markers[seeds] = np.arange(np.count_nonzero(seeds)) + 2
    # The offset separates vegetation from the background. OpenCV overwrites a border of one pixel.
    relief = np.uint8(np.clip((6, 3, 3) * colors + (60, 128, 100), 40, 255) * vegetation[..., None])
    basins = cv2.watershed(np.pad(relief, ((1, 1), (1, 1), (0, 0))), np.pad(markers, 1))[1:-1, 1:-1]
    basins = propagate_ids(np.where(basins > 1, basins, 0))
    components, _ = label_components(vegetation)
    keys = (components.astype(np.int64) * (basins.max() + 1) + basins) * vegetation
    return np.searchsorted(np.union1d(keys, [0]), keys)


def _merge_regions(regions: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Greedily merges neighbors. The cost is their color distance, and rises as their boundary narrows."""
    contacts = count_contacts(regions).astype(np.float32)
    contacts[0] = contacts[:, 0] = 0
    areas = np.maximum(np.bincount(regions.ravel()), 1).astype(np.float32)
    sums = np.stack([np.bincount(regions.ravel(), colors[..., i].ravel()) for i in range(3)], -1)
    roots = np.arange(len(areas))
    pairs = np.argwhere(np.triu(contacts))
    while len(pairs):
        first, second = pairs.T
        smaller = np.minimum(areas[first], areas[second])
        distance = np.linalg.norm(
            sums[first] / areas[first, None] - sums[second] / areas[second, None], axis=1
        )
        width = np.minimum(contacts[first, second] / np.sqrt(smaller), 1.5)
        costs = (distance + 4) / width
        eligible = (costs < MERGE_DISTANCE) | (smaller < MIN_CROWN_FRACTION * regions.size)
        if not eligible.any():
            break
        target, source = pairs[np.where(eligible, costs, np.inf).argmin()]
        for table in areas, sums, contacts, contacts.T:
            table[target] += table[source]
        roots[roots == source] = pairs[pairs == source] = target
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return roots[regions]


def _attach_thin_parts(regions: np.ndarray, thin: np.ndarray) -> np.ndarray:
    """Gives each component of `thin` the id of the highest region that it touches, or else a new id."""
    parts = np.where(thin, label_components(thin)[0] + regions.max(), regions)
    rows = np.indices(thin.shape)[0]
    return _reassign_regions(parts, thin & dilate_square(regions > 0, 1), rows, propagate_ids(regions))


def _attach_fragments(regions: np.ndarray) -> np.ndarray:
    """Gives each small, detached region the id of the nearest crown within `FRAGMENT_DISTANCE`."""
    is_crown = np.bincount(regions.ravel()) >= MIN_CROWN_FRACTION * regions.size
    crowns = regions * is_crown[regions]
    if not crowns.any():
        return regions
    distance = compute_distance(crowns > 0)
    candidates = (regions > 0) & (crowns == 0) & (distance <= to_pixels(FRAGMENT_DISTANCE, regions.shape))
    return _reassign_regions(regions, candidates, distance, propagate_ids(crowns))


def _reassign_regions(
    regions: np.ndarray, candidates: np.ndarray, costs: np.ndarray, new_ids: np.ndarray
) -> np.ndarray:
    """Gives each region with `candidates` the value of `new_ids` at its candidate of the lowest cost."""
    order = np.argsort(costs[candidates], kind="stable")
    old_ids, first_indices = np.unique(regions[candidates][order], return_index=True)
    table = np.arange(regions.max() + 1)
    table[old_ids] = new_ids[candidates][order][first_indices]
    return table[regions]
