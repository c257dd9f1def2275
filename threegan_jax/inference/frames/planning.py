"""Frames: the regions of a photo that the networks process, each at about 256 pixels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from threegan_jax.inference.geometry import (
    Box,
    find_points_box,
    make_box_transform,
    make_full_box,
    transform_points,
    warp,
)

SHORT_SIDE, LONG_SIDE = 256, 384  # all frames of a photo have one shape: 256 × 256, or 256 × 384
MAX_STRETCH = math.sqrt(LONG_SIDE / SHORT_SIDE)  # of the aspect ratio, from a photo to its frame
CONTEXT_FACTOR = 4  # a frame is this many times as large as its hole, if the photo allows
MIN_EXTENT = 1 / 16  # the fraction of the photo's sides that the smallest frame spans
MAX_ASPECT_RATIO = 40  # a longer photo is padded, which bounds the number of frames
MAX_CLOSE_FRAMES = 6  # frames are enlarged until this many cover the hole


@dataclass(frozen=True)
class Frame:
    shape: tuple[int, int]
    matrix: np.ndarray  # from the frame's pixels to the photo's
    core: Box  # the part of the photo whose hole this frame fills

    @property
    def bounds(self) -> Box:
        """The bounding box in the photo. It may extend past the border."""
        return find_points_box(transform_points(self.matrix, make_full_box(self.shape).corners))

    @property
    def pixel_size(self) -> np.ndarray:
        """The width and height of the frame's central pixel, in photo pixels."""
        points = transform_points(self.matrix, np.array(self.shape[::-1]) / 2 + [(0, 0), (1, 0), (0, 1)])
        return np.linalg.norm(points[1:] - points[0], axis=1)

    @property
    def scale(self) -> float:
        """The geometric mean of `pixel_size`."""
        return math.sqrt(self.pixel_size.prod())

    def downsample(self, array: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        """Resamples a photo-sized `array` into the frame, as float32. A mask gives fractions in [0, 1]."""
        region, matrix = self._crop_and_resize(array, cv2.INTER_AREA)
        view = warp(region.astype(np.float32), matrix, make_full_box(self.shape), interpolation)
        return view / 255 if array.dtype == bool else view

    def sample_ids(self, ids: np.ndarray) -> np.ndarray:
        """Resamples photo-sized class `ids` into the frame, by nearest neighbour."""
        return warp(
            *self._crop_and_resize(ids, cv2.INTER_NEAREST_EXACT), make_full_box(self.shape), cv2.INTER_NEAREST
        )

    def find_outside(self, photo_shape: tuple[int, ...]) -> np.ndarray:
        """Returns the mask of the frame's pixels that lie outside a photo of `photo_shape`."""
        points = transform_points(self.matrix, np.indices(self.shape)[::-1].transpose(1, 2, 0))
        return ((points < -0.5) | (points > np.array(photo_shape[1::-1]) - 0.5)).any(-1)

    def upsample(self, array: np.ndarray, box: Box, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        """Resamples a frame-sized `array` onto `box` of the photo."""
        return warp(array, np.linalg.inv(self.matrix), box, interpolation)

    def paste(self, array: np.ndarray, destination: np.ndarray) -> None:
        """Resamples a frame-sized `array` into the core of the photo-sized `destination`, in place."""
        covered = warp(
            np.ones(self.shape, np.uint8), np.linalg.inv(self.matrix), self.core, cv2.INTER_NEAREST, 0
        )
        cv2.copyTo(self.upsample(array, self.core, cv2.INTER_CUBIC), covered, destination[self.core.slices])

    def _crop_and_resize(self, array: np.ndarray, interpolation: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns a crop of `array` near the frame's resolution, and the matrix from the frame to it."""
        box = self.bounds.clip(array.shape)
        region = array[box.slices] * np.uint8(255) if array.dtype == bool else array[box.slices]
        size = [
            max(1, round(side / max(step, 1)))
            for side, step in zip(box.shape[::-1], self.pixel_size, strict=True)
        ]
        region = cv2.resize(region, size, interpolation=interpolation)
        return region, np.linalg.inv(make_box_transform(region.shape, box)) @ self.matrix


def plan_frames(hole: np.ndarray) -> list[Frame]:
    """Returns frames whose cores cover the (H, W) boolean `hole`, the largest component first."""
    short, long = sorted(hole.shape)
    shape = SHORT_SIDE, (LONG_SIDE if long > MAX_STRETCH * short else SHORT_SIDE)
    short_extent = max(short, long // MAX_ASPECT_RATIO)
    max_box_shape = short_extent, min(long, round(short_extent * MAX_STRETCH * shape[1] / SHORT_SIDE))
    if hole.shape[0] > hole.shape[1]:
        shape, max_box_shape = shape[::-1], max_box_shape[::-1]
    cell = max(1, short_extent // SHORT_SIDE)
    cells = _pool_rows(_pool_rows(hole, cell).T, cell).T
    min_extent = max(MIN_EXTENT, SHORT_SIDE / short_extent)
    while True:
        remaining = cells.astype(np.uint8, order="C")
        frames: list[Frame] = []
        while remaining.any() and (min_extent >= 1 or len(frames) < MAX_CLOSE_FRAMES):
            box = _make_frame_box(
                _find_largest_component(remaining, cell), max_box_shape, min_extent, hole.shape
            )
            frames.append(Frame(shape, make_box_transform(shape, box), _get_core(box, hole.shape)))
            top, left, bottom, right = frames[-1].core
            rows, columns = (
                slice(-(-start // cell), None if end == size else end // cell)
                for start, end, size in ((top, bottom, hole.shape[0]), (left, right, hole.shape[1]))
            )
            remaining[rows, columns] = 0
        if not remaining.any():
            return frames
        min_extent *= 2


def _pool_rows(mask: np.ndarray, cell: int) -> np.ndarray:
    return np.stack([mask[row : row + cell].any(0) for row in range(0, len(mask), cell)])


def _find_largest_component(cells: np.ndarray, cell: int) -> Box:
    stats = cv2.connectedComponentsWithStats(cells)[2][1:]
    left, top, width, height, _ = (stats[stats[:, cv2.CC_STAT_AREA].argmax()] * cell).tolist()
    return Box(top, left, top + height, left + width)


def _make_frame_box(
    region: Box, max_box_shape: tuple[int, int], min_extent: float, photo_shape: tuple[int, ...]
) -> Box:
    """Returns a box around `region`. Its size and position are quantised, so most mask edits keep it."""
    zoom = CONTEXT_FACTOR * max(np.divide(region.shape, max_box_shape))
    zoom = max(min_extent, 2 ** (round(2 * math.log2(zoom)) / 2))
    height, width = (round(side * min(zoom, 1)) for side in max_box_shape)
    top = _place_interval(region.top, region.shape[0], height, photo_shape[0])
    left = _place_interval(region.left, region.shape[1], width, photo_shape[1])
    return Box(top, left, top + height, left + width)


def _place_interval(start: int, extent: int, side: int, size: int) -> int:
    """Returns the origin of `side` pixels of `size`, centred on `extent` pixels from `start` if they fit."""
    origin = start - ((side - extent) // 2 if extent < 0.7 * side else side // 4)
    step = max(side // 8, 1) if extent < 0.5 * side else 1
    return max(min(round(origin / step) * step, size - side), 0)


def _get_core(box: Box, photo_shape: tuple[int, ...]) -> Box:
    """Returns `box` without its outer eighth, which lacks context, except at the border of the photo."""
    rows, columns = (side // 8 for side in box.shape)
    return Box(
        box.top + rows if box.top > 0 else 0,
        box.left + columns if box.left > 0 else 0,
        box.bottom - rows if box.bottom < photo_shape[0] else photo_shape[0],
        box.right - columns if box.right < photo_shape[1] else photo_shape[1],
    )
