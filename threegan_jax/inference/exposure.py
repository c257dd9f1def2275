"""Exposure normalisation: an invertible tone curve that brings a dark wall to the training data's levels."""

from typing import NamedTuple

import numpy as np

from threegan_jax import classes
from threegan_jax.inference.frames.canvas import View

WHITE_LEVEL = 0.95  # the 99th percentile of the visible pixels is raised to this
WALL_LEVEL = 0.35  # the median of the visible wall is then raised to this
MAX_GAIN, MAX_SHADOW_GAIN = 8.0, 4.0


class ToneCurve(NamedTuple):
    """y = s·g·x / (1 + (s − 1)·g·x): a linear gain g, then a curve of slope s at 0 that maps 1 to 1."""

    gain: float = 1.0
    shadow_gain: float = 1.0

    def apply(self, image: np.ndarray) -> np.ndarray:
        scaled = np.minimum(self.gain * image, 1)
        return self.shadow_gain * scaled / (1 + (self.shadow_gain - 1) * scaled)

    def invert(self, image: np.ndarray) -> np.ndarray:
        image = image.clip(0, 1)
        return image / (self.shadow_gain - (self.shadow_gain - 1) * image) / self.gain


def fit_tone_curve(view: View) -> ToneCurve:
    """Returns the curve for the visible pixels of `view`. It is the identity for a well-exposed wall."""
    visible = ~view.hidden[::2, ::2]
    pixels, is_wall = view.image[::2, ::2][visible], view.labels[::2, ::2][visible] != classes.SKY
    if not is_wall.any():
        return ToneCurve()
    gain = float(np.clip(WHITE_LEVEL / (np.quantile(pixels.max(-1), 0.99) + 1e-6), 1, MAX_GAIN))
    level = gain * np.median(pixels[is_wall].mean(-1)) + 1e-6
    shadow_gain = WALL_LEVEL * (1 - level) / (level * (1 - WALL_LEVEL))
    return ToneCurve(gain, float(np.clip(shadow_gain, 1, MAX_SHADOW_GAIN)))
