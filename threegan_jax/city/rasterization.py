"""Scanline rasterisation of triangles. Pixel (row, column) has its centre at (column + 0.5, row + 0.5).

A pixel belongs to a triangle if its centre is inside, or on a top or left edge, so triangles that share an
edge cover each pixel exactly once.
"""

import numpy as np


def count_coverage(triangles: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Returns (H, W) uint8: the number of (T, 3, 2) `triangles` that cover each pixel, up to 2."""
    steps = np.zeros((shape[0], shape[1] + 1), np.int32)
    chunk_size = max(1, 2**22 // shape[0])  # bounds the number of spans in memory
    for start in range(0, len(triangles), chunk_size):
        _, rows, lefts, rights = _compute_spans(triangles[start : start + chunk_size], shape)
        np.add.at(steps, (rows, lefts), 1)
        np.add.at(steps, (rows, rights), -1)
    return np.cumsum(steps, axis=1, out=steps).clip(max=2, out=steps)[:, :-1].astype(np.uint8)


def rasterize_indices(triangles: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Returns (H, W) int32: the index of the last of (T, 3, 2) `triangles` on each pixel, or -1."""
    indices, rows, lefts, rights = _compute_spans(triangles, shape)
    spans, offsets = _expand_ranges(rows * shape[1] + lefts, rights - lefts)
    image = np.full(shape, -1, np.int32)
    image.ravel()[offsets] = indices[spans]
    return image


def map_pixels(sources: np.ndarray, targets: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Returns (H, W, 2) float32 coordinates for `cv2.remap`: each pixel centre in the target space.

    Args:
        sources: (T, 3, 2) triangles in this image's pixels.
        targets: (T, 3, 2) the same triangles in the other image's pixels.
        indices: (H, W) the triangle whose affine map applies to each pixel; -1 gives an arbitrary result.
    """
    matrices = np.linalg.pinv(np.concatenate([sources, np.ones((len(sources), 3, 1))], axis=2)) @ targets
    by_x, by_y, offsets = matrices.astype(np.float32).transpose(1, 0, 2)
    y, x = (np.arange(side, dtype=np.float32) + 0.5 for side in indices.shape)
    return (
        by_x[indices] * x[:, None] + by_y[indices] * y[:, None, None] + (offsets[indices] - np.float32(0.5))
    )


def _compute_spans(triangles: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Returns the triangle index, row, first column and end column of each horizontal span."""
    ordered = np.take_along_axis(triangles, np.argsort(triangles[..., 1], axis=1)[..., None], axis=1)
    tops, bottoms = (_round_to_pixel(ordered[:, corner, 1], shape[0]) for corner in (0, 2))
    indices, rows = _expand_ranges(tops, bottoms - tops)
    top, middle, bottom = ordered[indices].transpose(1, 0, 2)
    y = rows + 0.5

    def intersect(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        fraction = (y - start[:, 1]) / np.maximum(end[:, 1] - start[:, 1], 1e-12)
        return _round_to_pixel(start[:, 0] + fraction * (end[:, 0] - start[:, 0]), shape[1])

    long_edge = intersect(top, bottom)
    short_edge = np.where(y < middle[:, 1], intersect(top, middle), intersect(middle, bottom))
    return indices, rows, np.minimum(long_edge, short_edge), np.maximum(long_edge, short_edge)


def _round_to_pixel(coordinates: np.ndarray, size: int) -> np.ndarray:
    """Returns the first pixel whose centre is at or after each coordinate, within [0, size]."""
    return np.ceil(coordinates - 0.5).clip(0, size).astype(np.int64)


def _expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the range index and the value of each element of the concatenated integer ranges."""
    indices = np.repeat(np.arange(len(starts)), lengths)
    return indices, np.arange(len(indices)) + (starts - (np.cumsum(lengths) - lengths))[indices]
