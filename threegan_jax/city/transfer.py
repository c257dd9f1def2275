"""Fills a wall that is almost completely hidden with pixels of another wall of its building."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from threegan_jax.city.charts import UprightWall

MAX_DISTANCE = 100.0  # metres between the centres of two walls
MIN_DONOR_WIDTH = 2.0  # metres
MIN_COVERAGE = 0.5  # the fraction of the mask that a donor must cover
MIN_MATCHED_FRACTION = 0.03  # of visible wall, from which the donor's brightness is matched to it
MAX_GAIN = 1.6


@dataclass(frozen=True)
class SourceWall:
    upright: UprightWall
    usable: np.ndarray  # (H, W) bool: pixels that show the wall itself


@dataclass(frozen=True)
class BorrowedFill:
    donor: UprightWall
    image: np.ndarray  # (H, W, 3) the target wall with the donor's pixels in `covered`
    covered: np.ndarray  # (H, W) bool, a subset of the mask


def transfer_fill(
    target: SourceWall, mask: np.ndarray, donors: Sequence[SourceWall], variant: int = 0
) -> BorrowedFill | None:
    """Returns `target` with the (H, W) `mask` filled from one of `donors`, or None if none covers enough.

    Pixels keep their metric scale and their elevation, so storeys line up. `variant` is the donor's rank.
    """
    wall = target.upright.wall
    ranked: list[tuple[float, int, SourceWall, tuple[np.ndarray, ...], np.ndarray]] = []
    for donor in donors:
        other = donor.upright.wall
        if other.size[0] < MIN_DONOR_WIDTH or np.linalg.norm(other.centre - wall.centre) > MAX_DISTANCE:
            continue
        rows, columns, is_inside = _map_to_donor(target.upright, donor.upright)
        covered = mask & is_inside[:, None] & donor.usable[np.ix_(rows, columns)]
        if (coverage := covered.sum() / mask.sum()) >= MIN_COVERAGE:
            # A wall that faces the same way has the same light, and a wide one needs no repetition.
            score = coverage + 0.1 * other.normal @ wall.normal + 0.2 * min(other.size[0] / wall.size[0], 1)
            ranked.append((-score, len(ranked), donor, np.ix_(rows, columns), covered))
    if not ranked:
        return None
    _, _, donor, indices, covered = sorted(ranked)[variant % len(ranked)]
    image, white = target.upright.image.copy(), np.iinfo(target.upright.image.dtype).max
    colors = donor.upright.image[indices] * np.float32(white / np.iinfo(donor.upright.image.dtype).max)
    if (matched := target.usable & donor.usable[indices]).mean() >= MIN_MATCHED_FRACTION:
        gain = np.median(image[matched], axis=0) / np.maximum(np.median(colors[matched], axis=0), 1)
        colors *= gain.clip(1 / MAX_GAIN, MAX_GAIN)
    image[covered] = np.rint(colors[covered]).clip(0, white)
    return BorrowedFill(donor.upright, image, covered)


def _map_to_donor(target: UprightWall, donor: UprightWall) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the donor's row for each target row, its column for each column, and which rows it has."""
    (height, width), (donor_height, donor_width) = target.transparent.shape, donor.transparent.shape
    size, donor_size = target.wall.size, donor.wall.size
    elevations = target.wall.centre[2] + (0.5 - (np.arange(height) + 0.5) / height) * size[1]
    rows = np.floor((0.5 - (elevations - donor.wall.centre[2]) / donor_size[1]) * donor_height).astype(int)
    offsets = ((np.arange(width) + 0.5) / width - 0.5) * size[0]
    columns = np.floor((offsets / donor_size[0] + 0.5) * donor_width).astype(int) % (2 * donor_width)
    columns = np.minimum(columns, 2 * donor_width - 1 - columns)  # a narrow donor repeats by reflection
    return rows.clip(0, donor_height - 1), columns, (rows >= 0) & (rows < donor_height)
