"""Boxes and 3 × 3 matrices on pixel grids. A point is (x, y), and pixel centres are integers."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np


class Box(NamedTuple):
    """A half-open rectangle of pixels: `bottom` and `right` are excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def corners(self) -> np.ndarray:
        """The (4, 2) corners of the outline as (x, y), clockwise from the top left."""
        top, left, bottom, right = self
        return np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5

    def expand(self, margin: int) -> Box:
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def clip(self, shape: tuple[int, ...]) -> Box:
        return Box(*(min(max(side, 0), shape[i % 2]) for i, side in enumerate(self)))

    def relative_to(self, outer: Box) -> Box:
        """Returns this box in coordinates whose origin is the top left of `outer`."""
        return Box(*(side - outer[i % 2] for i, side in enumerate(self)))

    def split_tiles(self, side: int) -> Iterator[Box]:
        for top in range(self.top, self.bottom, side):
            for left in range(self.left, self.right, side):
                yield Box(top, left, min(top + side, self.bottom), min(left + side, self.right))


def make_full_box(shape: tuple[int, ...]) -> Box:
    """Returns the box that covers an array of `shape`."""
    return Box(0, 0, shape[0], shape[1])


def find_points_box(points: np.ndarray) -> Box:
    """Returns the box of the pixels that (N, 2) `points` span."""
    (left, top), (right, bottom) = np.floor(points.min(0) + 0.501), np.ceil(points.max(0) + 0.499)
    return Box(int(top), int(left), int(bottom), int(right))


def find_mask_box(mask: np.ndarray) -> Box:
    """Returns the bounding box of a boolean (H, W) `mask`. It has zero area if `mask` is empty."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return Box(top, left, top + height, left + width)


def make_translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def make_box_transform(shape: tuple[int, ...], box: Box) -> np.ndarray:
    """Returns the matrix that maps a grid of `shape` onto `box`."""
    scale = np.diag([box.shape[1] / shape[1], box.shape[0] / shape[0], 1])
    return make_translation(box.left - 0.5, box.top - 0.5) @ scale @ make_translation(0.5, 0.5)


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Applies the homography `matrix` to (..., 2) `points`."""
    homogeneous = points @ matrix[:, :2].T + matrix[:, 2]
    return homogeneous[..., :2] / homogeneous[..., 2:]


def is_pixel_aligned(matrix: np.ndarray) -> bool:
    """Returns whether `matrix` only translates and reflects, and so needs no resampling."""
    return np.allclose(np.abs(matrix[:, :2] / matrix[2, 2]), np.eye(3, 2), atol=1e-9)


def warp(
    array: np.ndarray, matrix: np.ndarray, box: Box, interpolation: int, outside: float | None = None
) -> np.ndarray:
    """Resamples `array` at `matrix` @ p, for each pixel p of `box`.

    Args:
        array: (H, W) or (H, W, C). A boolean array uses nearest-neighbour interpolation.
        matrix: (3, 3), from output coordinates to those of `array`.
        box: the output region.
        interpolation: an OpenCV interpolation flag.
        outside: the value beyond the border of `array`, or None to replicate the border.

    Returns:
        An array of `box.shape`, with the channels and dtype of `array`.
    """
    if array.dtype == bool:
        return warp(array.view(np.uint8), matrix, box, cv2.INTER_NEAREST, outside).view(bool)
    source_box = find_points_box(transform_points(matrix, box.corners)).expand(3).clip(array.shape)
    if not all(source_box.shape):
        return np.full((*box.shape, *array.shape[2:]), outside or 0, array.dtype)
    return cv2.warpPerspective(
        array[source_box.slices],
        make_translation(-source_box.left, -source_box.top) @ matrix @ make_translation(box.left, box.top),
        box.shape[::-1],
        flags=cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if _is_integer_shift(matrix) else interpolation),
        borderMode=cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT,
        borderValue=(outside or 0,) * 4,
    )


def _is_integer_shift(matrix: np.ndarray) -> bool:
    return is_pixel_aligned(matrix) and np.allclose(matrix, np.rint(matrix), rtol=0, atol=1e-6)


def gaussian_blur(array: np.ndarray, sigma: float) -> np.ndarray:
    """Blurs an (H, W) or (H, W, C) `array`, in float32."""
    return cv2.GaussianBlur(array.astype(np.float32, copy=False), (0, 0), sigma)


def masked_blur(array: np.ndarray, known: np.ndarray, sigma: float) -> np.ndarray:
    """Blurs `array` over the (H, W) `known` pixels only. The result is zero far from them."""
    weight = known.astype(np.float32).reshape(known.shape + (1,) * (array.ndim - 2))
    return gaussian_blur(array * weight, sigma) / (gaussian_blur(weight, sigma).reshape(weight.shape) + 1e-4)


def compute_window_means(array: np.ndarray, height: int, width: int) -> np.ndarray:
    """Returns the mean of each `height` × `width` window inside `array`, indexed by its top left pixel."""
    sums = cv2.integral(array.astype(np.float32))
    window_sums = (
        sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]
    )
    return window_sums / (height * width)


def dilate_square(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilates a boolean `mask` by a square of side 2 × `radius` + 1."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)


def label_components(mask: np.ndarray, *subsets: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Returns the component id of each pixel of `mask` (0 outside it), and each subset's area per id."""
    count, ids = cv2.connectedComponents(mask.astype(np.uint8))
    component_ids = np.asarray(ids, np.int32)
    return component_ids, [np.bincount(component_ids[subset], minlength=count) for subset in subsets]
