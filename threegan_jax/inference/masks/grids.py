"""Resampling and morphology for masks.

Outlines are computed at `WORKING_SIDE` and objects at `GRID_SIDE`, so the cost barely depends on the photo.
"""

from collections.abc import Collection

import cv2
import numpy as np

from threegan_jax.inference.geometry import label_components

WORKING_SIDE, GRID_SIDE = 2048, 384  # upper bounds on the long side
STRIP_PIXELS = 2**22


def scale_shape(shape: tuple[int, ...], scale: float) -> tuple[int, int]:
    """Returns the height and width of `shape` times `scale`, each at least 1."""
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def limit_shape(shape: tuple[int, ...], max_side: int) -> tuple[int, int]:
    """Returns the height and width of `shape`, scaled down so that neither exceeds `max_side`."""
    return scale_shape(shape, min(1, max_side / max(shape[:2])))


def to_pixels(fraction: float, shape: tuple[int, ...]) -> int:
    """Returns `fraction` of the geometric mean of the height and width of `shape`, at least 1."""
    return max(1, round(fraction * (shape[0] * shape[1]) ** 0.5))


def resize(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns (H, W) or (H, W, C) `array` at `shape`, by area averaging or bilinear interpolation."""
    shrinks = shape[0] * shape[1] < array.shape[0] * array.shape[1]
    if array.ndim == 3 and array.shape[2] > 4:  # OpenCV's limit for INTER_AREA
        return np.dstack([resize(half, shape) for half in np.array_split(array, 2, -1)])
    return cv2.resize(
        array, (shape[1], shape[0]), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    )


def resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the boolean `mask` at `shape`, with an interpolated outline."""
    return resize(mask.view(np.uint8) * np.uint8(255), shape) > 127


def mark_ids(ids: np.ndarray, values: Collection[int]) -> np.ndarray:
    """Returns `np.isin(ids, values)` for (H, W) uint8 `ids`, through a lookup table."""
    return cv2.LUT(ids, np.isin(np.arange(256), list(values)).view(np.uint8)).view(bool)


def dilate_disk(mask: np.ndarray, radius: float) -> np.ndarray:
    """Returns the pixels within `radius` of (H, W) bool `mask`. Strips of rows bound the memory."""
    dilated, margin = np.zeros(mask.shape, bool), int(radius)
    step = max(1, 2 * margin, STRIP_PIXELS // mask.shape[1])
    for start in range(0, len(mask), step):
        top = max(0, start - margin)
        strip = mask[top : start + step + margin]
        if strip.any():
            dilated[start : start + step] = (
                compute_distance(strip)[start - top : start - top + step] <= radius
            )
    return dilated


def compute_distance(mask: np.ndarray) -> np.ndarray:
    """Returns (H, W) float32: the Euclidean distance to the nearest pixel of the boolean `mask`."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def propagate_ids(ids: np.ndarray) -> np.ndarray:
    """Returns (H, W) `ids` with each 0 replaced by the nearest other id, if there is one."""
    if not ids.any():
        return ids
    _, nearest = cv2.distanceTransformWithLabels(
        (ids == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return ids[ids != 0][nearest - 1]


def remove_small_components(mask: np.ndarray, min_fraction: float) -> np.ndarray:
    """Returns the components of the boolean `mask` that cover more than `min_fraction` of the array."""
    components, (areas,) = label_components(mask, mask)
    return (areas > min_fraction * mask.size)[components]


def resize_unit_range(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the uint8 or uint16 `image` at `shape`, as float32 in [0, 1]."""
    return resize(image, shape) / np.float32(np.iinfo(image.dtype).max)
