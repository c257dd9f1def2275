"""Training masks: crops of tree outlines, boxes and strokes."""

from collections.abc import Sequence

import cv2
import numpy as np

from threegan_jax.datasets import procedural
from threegan_jax.datasets.samples import SPLITS

INTERVALS = 6  # tenths of the image area, from 0 to 60%
_MIN_FRACTION = 0.01
_MIN_OUTLINE_COUNT = 12
_CROPS_PER_OUTLINE = 256


class TreeHoles:
    """Square crops of one split's outlines, by the fraction that they cover.

    Procedural trees are added if there are few outlines, or if an interval has no crop.
    """

    def __init__(self, outlines: Sequence[np.ndarray], split: str) -> None:
        self._outlines: list[np.ndarray] = []
        self._crops: list[list[np.ndarray]] = [[] for _ in range(INTERVALS)]
        for outline in outlines:
            self._add_outline(outline)
        while len(self._outlines) < _MIN_OUTLINE_COUNT or not all(self._crops):
            self._add_outline(
                procedural.make_tree_outline(len(SPLITS) * len(self._outlines) + SPLITS.index(split))
            )
        self._tables = [np.concatenate(crops) for crops in self._crops]

    def __len__(self) -> int:
        return len(self._outlines)

    def _add_outline(self, outline: np.ndarray) -> None:
        index, rng = len(self._outlines), np.random.default_rng(len(self._outlines))
        self._outlines.append(outline.astype(np.uint8) * 255)
        side = np.ceil(min(outline.shape) * rng.uniform(0.35, 1, _CROPS_PER_OUTLINE)).astype(int)
        top, left = (rng.integers(length - side + 1) for length in outline.shape)
        integral = cv2.integral(outline.astype(np.uint8))
        covered_area = (
            integral[top + side, left + side]
            - integral[top, left + side]
            - integral[top + side, left]
            + integral[top, left]
        )
        crops = np.stack([np.full_like(side, index), top, left, side], 1)
        for interval, interval_crops in enumerate(self._crops):
            if (in_interval := _is_in_interval(covered_area / side**2, interval)).any():
                interval_crops.append(crops[in_interval])

    def sample_hole(self, rng: np.random.Generator, interval: int, size: int) -> np.ndarray:
        """Returns a (size, size) bool mask that covers between `interval` and `interval + 1` tenths."""
        table = self._tables[interval]
        for index, top, left, side in table[rng.integers(len(table), size=32)]:
            crop = self._outlines[index][top : top + side, left : left + side]
            hole = cv2.resize(crop, (size, size), interpolation=cv2.INTER_LINEAR) > 127
            # Resizing may move the covered fraction out of the interval.
            if _is_in_interval(np.count_nonzero(hole) / hole.size, interval):
                break
        return hole


def _is_in_interval(fraction: np.ndarray | float, interval: int) -> np.ndarray:
    return np.logical_and(fraction > max(interval / 10, _MIN_FRACTION), fraction < (interval + 1) / 10)


def sample_drawn_hole(rng: np.random.Generator, size: int) -> np.ndarray:
    """Returns a (size, size) bool mask of up to three boxes and strokes, like vehicles or brush marks."""
    hole = np.zeros((size, size), np.uint8)
    for _ in range(rng.integers(1, 4)):
        if rng.random() < 0.5:
            centre, half_extent = rng.integers(size, size=2), (size * rng.uniform(0.04, 0.26, 2)).astype(int)
            cv2.rectangle(hole, centre - half_extent, centre + half_extent, 1, cv2.FILLED)
        else:
            path = size * (
                rng.random(2) + np.cumsum([(0, 0), *rng.normal(0, 0.25, (rng.integers(1, 4), 2))], 0)
            )
            cv2.polylines(hole, [path.astype(np.int32)], False, 1, 1 + int(size * rng.uniform(0.1, 0.4) ** 2))
    return hole > 0


class HoleBank:
    """Precomputed holes of one size, as packed bits, so that a step only indexes them."""

    def __init__(self, trees: TreeHoles, size: int) -> None:
        rng, count = np.random.default_rng(0), INTERVALS * min(1500, 5 * len(trees))
        self._trees = np.stack(
            [np.packbits(trees.sample_hole(rng, n % INTERVALS, size)) for n in range(count)]
        )
        self._drawn = np.stack([np.packbits(sample_drawn_hole(rng, size)) for _ in range(count // 4)])

    def get_holes(self, quantile: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Returns packed holes for (B,) `quantile` in [0, 1): boxes and strokes where `drawn`, else trees."""
        shapes, trees = (bank[(quantile * len(bank)).astype(int)] for bank in (self._drawn, self._trees))
        return np.where(drawn[:, None], shapes, trees)
