"""Finds the leaves and twigs that the segmenter's coarse outline misses, from this photo's own colors."""

import cv2
import numpy as np

from threegan_jax.image_files.raster import resize_nearest
from threegan_jax.inference.masks.grids import GRID_SIDE, dilate_disk, limit_shape, resize, to_pixels

SEARCH_DISTANCE = 0.04  # from a crown, as a fraction of the mean side
LEVELS = 32  # histogram bins per channel
MIN_LIKELIHOOD_RATIO = 4.0
MIN_POSTERIOR_ODDS, MIN_PRIOR = 0.2, 0.004


def find_stray_leaves(
    image: np.ndarray, vegetation: np.ndarray, visible: np.ndarray, probability: np.ndarray
) -> np.ndarray:
    """Classifies the pixels near `vegetation` by the likelihood ratio of their color, times `probability`.

    A dark house number has a crown's colors too, but its probability is negligible.

    Args:
        image: (H, W, 3) uint8 or uint16.
        vegetation: (H, W) bool.
        visible: (H, W) bool. Other pixels have no effect.
        probability: The probability of vegetation, float32 of any height and width.

    Returns:
        (H, W) bool.
    """
    grid = limit_shape(image.shape, GRID_SIDE)
    crowns = resize_nearest(vegetation, grid)
    if not crowns.any():
        return np.zeros_like(vegetation)
    nearby = dilate_disk(crowns, to_pixels(SEARCH_DISTANCE, grid))
    bins = _quantize_colors(image)
    grid_bins = resize_nearest(bins, grid)
    background = _compute_histogram(grid_bins[~nearby & resize_nearest(visible, grid)])
    ratios = (_compute_histogram(grid_bins[crowns]) / (background + 2e-6)).astype(np.float32)
    ratios[ratios < MIN_LIKELIHOOD_RATIO] = 0
    prior = resize(np.maximum(resize(probability, grid), MIN_PRIOR) * nearby, image.shape)
    leaves = (ratios.take(bins) * prior > MIN_POSTERIOR_ODDS) & visible
    # Isolated pixels are noise, and dilation would turn each into a disk.
    return leaves & cv2.medianBlur(leaves.view(np.uint8), 3).view(bool)


def _compute_histogram(bins: np.ndarray) -> np.ndarray:
    """Returns (LEVELS³,) relative frequencies, smoothed along each channel."""
    histogram = np.bincount(bins, minlength=LEVELS**3).reshape((LEVELS,) * 3) / max(len(bins), 1)
    for axis in range(3):
        padded = np.pad(np.moveaxis(histogram, axis, 0), ((1, 1), (0, 0), (0, 0)))
        histogram = np.moveaxis(padded[:-2] + 4 * padded[1:-1] + padded[2:], 0, axis) / 6
    return histogram.ravel()


def _quantize_colors(image: np.ndarray) -> np.ndarray:
    levels = image // ((np.iinfo(image.dtype).max + 1) // LEVELS)
    return (levels[..., 0].astype(np.uint16) * LEVELS + levels[..., 1]) * LEVELS + levels[..., 2]
