"""Smooth random fields, for stains, clouds and patches of light."""

import cv2
import numpy as np


def sample_noise(rng: np.random.Generator, shape: tuple[int, ...], cells: tuple[int, int]) -> np.ndarray:
    """Returns (H, W, 1) float32 noise of about unit variance, on a grid of (rows, columns) `cells`."""
    coarse = rng.standard_normal((cells[0] + 1, cells[1] + 1), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)[..., None]


def sample_fractal_noise(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> np.ndarray:
    """Returns the sum of four octaves of `sample_noise`."""
    return np.sum([sample_noise(rng, shape, (cells << octave,) * 2) / 1.7**octave for octave in range(4)], 0)
