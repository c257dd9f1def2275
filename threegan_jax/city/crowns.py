"""Selects trees on upright walls by the segmenter's probability, and by their color, size and position.

On aerial images the probability alone also responds to clutter, such as the equipment on a neighbour's roof.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from threegan_jax.inference.masks.trunks import find_trunks

# A crown is a connected region above the low threshold, with MIN_CROWN_AREA above the high one.
LOW_THRESHOLD, HIGH_THRESHOLD = 0.3, 0.75
MIN_PEAK_PROBABILITY = 0.5  # of a crown, before its color is considered
MIN_CROWN_AREA = 2.0  # square metres
MIN_CROWN_WIDTH = 2.0  # metres
MAX_TRUNK_HEIGHT = 8.0  # metres between the bottom of a wall and a crown in front of it
CROWN_MARGIN = 0.6  # metres added around a crown, for its blurred fringe
COLOR_BLUR = 0.25  # metres
# One unit of greenness is this much excess green above the wall's, or a multiple of the wall's deviation.
MIN_GREEN_UNIT, GREEN_UNIT_DEVIATIONS = 0.02, 2.0
# Each unit of greenness beyond the first, up to the maximum, adds the weight to the log odds.
COLOR_WEIGHT, MAX_COLOR_EVIDENCE = 1.5, 2.0
MAX_COLOR_DISTANCE = 2.0  # Mahalanobis distance from the crowns' colors, within which they are extended


@dataclass(frozen=True)
class CrownEvidence:
    image: np.ndarray  # (H, W, 3) uint8 or uint16, zero where not opaque
    opaque: np.ndarray  # (H, W) bool
    vegetation: np.ndarray  # (H, W) float32 probability
    pixel_size: float  # metres

    @functools.cached_property
    def colors(self) -> np.ndarray:
        """(H, W, 3) float32 in [0, 1], blurred within the opaque part."""
        planes = np.dstack([self.image / np.float32(np.iinfo(self.image.dtype).max), self.opaque])
        blurred = cv2.GaussianBlur(planes, (0, 0), COLOR_BLUR / self.pixel_size)
        return blurred[..., :3] / np.maximum(blurred[..., 3:], 1e-6)

    @functools.cached_property
    def excess_green(self) -> np.ndarray:
        """(H, W) float32: G - (R + B) / 2, relative to the brightness."""
        return (
            self.colors
            @ np.array([-0.5, 1, -0.5], np.float32)
            / (self.colors @ np.full(3, 1 / 3, np.float32) + 0.1)
        )

    @property
    def background(self) -> np.ndarray:
        """(N,) the excess green of the pixels that are not vegetation."""
        return self.excess_green[self.opaque & (self.vegetation <= LOW_THRESHOLD)]


def find_crowns(walls: Sequence[CrownEvidence]) -> list[np.ndarray]:
    """Returns an (H, W) bool mask of the trees on each of `walls`, which belong to one building."""

    @functools.cache
    def get_building_background() -> np.ndarray:
        return np.concatenate([[0], *(wall.background[::16] for wall in walls)])

    masks = []
    for wall in walls:
        if wall.vegetation.max() < MIN_PEAK_PROBABILITY:
            masks.append(np.zeros_like(wall.opaque))
            continue
        if (background := wall.background).size < wall.opaque.sum() / 4:
            background = get_building_background()
        level = np.median(background)
        unit = max(MIN_GREEN_UNIT, GREEN_UNIT_DEVIATIONS * np.median(np.abs(background - level)))
        greenness = (wall.excess_green - max(level, 0)) / unit  # grey beside red brick is not green
        if (crowns := _select_regions(wall, greenness)).any():
            crowns = _extend_by_color(wall, crowns, greenness)
            crowns |= find_trunks(wall.image / np.float32(np.iinfo(wall.image.dtype).max), crowns)
            crowns = _compute_distances(~crowns) * wall.pixel_size <= CROWN_MARGIN
        masks.append(crowns)
    return masks


def _select_regions(wall: CrownEvidence, greenness: np.ndarray) -> np.ndarray:
    odds_ratio = np.exp((greenness - 1).clip(-1, MAX_COLOR_EVIDENCE) * COLOR_WEIGHT)
    posterior = wall.vegetation * odds_ratio / (wall.vegetation * (odds_ratio - 1) + 1)
    candidates, is_certain = posterior > LOW_THRESHOLD, posterior > HIGH_THRESHOLD
    count, regions = cv2.connectedComponents(candidates.view(np.uint8))

    def sum_by_region(where: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(regions[where], None if values is None else values[where], count)

    heights = np.cumsum(wall.opaque[::-1], axis=0)[::-1] * wall.pixel_size
    depths = _compute_distances(np.pad(candidates, 1))[1:-1, 1:-1] * wall.pixel_size
    is_crown = (
        (sum_by_region(is_certain) * wall.pixel_size**2 >= MIN_CROWN_AREA)
        & (sum_by_region(wall.vegetation >= MIN_PEAK_PROBABILITY) > 0)
        & (sum_by_region(2 * depths >= MIN_CROWN_WIDTH) > 0)
        & (sum_by_region(heights < MAX_TRUNK_HEIGHT) > 0)
        & (sum_by_region(is_certain, greenness - 1) > 0)
    )
    return is_crown[regions]


def _extend_by_color(wall: CrownEvidence, crowns: np.ndarray, greenness: np.ndarray) -> np.ndarray:
    """Adds the regions with the colors or the greenness of `crowns` that touch them or are wide."""
    samples = wall.colors[crowns]
    covariance = np.cov(samples.T) + np.eye(3) / 255**2
    whitened = (wall.colors - samples.mean(0)) @ np.linalg.cholesky(np.linalg.inv(covariance))
    is_similar = (np.linalg.norm(whitened, axis=-1) < MAX_COLOR_DISTANCE) & (greenness > 0.75) & wall.opaque
    is_similar |= (greenness > max(1, 0.75 * np.median(greenness[crowns]))) & wall.opaque
    is_similar[: max(0, crowns.any(1).argmax() - round(MIN_CROWN_WIDTH / wall.pixel_size))] = False
    depths = _compute_distances(is_similar | crowns) * wall.pixel_size
    # A morphological opening removes thin structures, such as window frames.
    opened = _compute_distances(4 * depths < MIN_CROWN_WIDTH) * wall.pixel_size * 4 <= MIN_CROWN_WIDTH
    _, regions = cv2.connectedComponents((opened | crowns).view(np.uint8))
    return np.isin(regions, regions[crowns | (3 * depths >= MIN_CROWN_WIDTH)])


def _compute_distances(mask: np.ndarray) -> np.ndarray:
    """Returns the distance from each pixel to the nearest one outside `mask`."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
