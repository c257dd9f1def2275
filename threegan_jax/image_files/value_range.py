"""The range of a photo's values, which its dtype does not determine: sensors store 12 bits in 16."""

import cv2
import numpy as np
from numpy.typing import DTypeLike

from threegan_jax.image_files.raster import subsample

UINT16_MAX = 2**16 - 1
_MAX_SENSOR_BITS = 14
_SAMPLE_COUNT = 250_000
_PEAK_QUANTILE = 0.9999  # ignores hot pixels


def estimate_white_level(values: np.ndarray, ignored: np.ndarray | None = None) -> int:
    """Returns the value of white: 2**bits - 1 for the fewest bits, from 8, that hold `values`.

    It is 1 for floats in [0, 1], and 65535 for integers that need 15 bits.

    Args:
        values: (H, W) or (H, W, C), of any real dtype.
        ignored: (H, W) bool, pixels that do not affect the result.
    """
    if values.dtype == np.uint8:
        return 255
    sample = subsample(values, _SAMPLE_COUNT)
    sample = sample if ignored is None else sample[~subsample(ignored, _SAMPLE_COUNT)]
    sample = sample[np.isfinite(sample)]
    peak = float(np.quantile(sample, _PEAK_QUANTILE, method="higher")) if sample.size else 0
    if values.dtype.kind == "f" and peak < 2:  # highlights may exceed 1
        return 1
    bit_count = max(8, int(max(peak, 0)).bit_length())
    return 2 ** (bit_count if bit_count <= _MAX_SENSOR_BITS else max(bit_count, 16)) - 1


def rescale(values: np.ndarray, white_level: int, new_white_level: int, dtype: DTypeLike) -> np.ndarray:
    """Maps [0, `white_level`] linearly to [0, `new_white_level`] in `dtype`. It clips, and NaN becomes 0."""
    if white_level == new_white_level and values.dtype == dtype:
        return values
    scaled = np.nan_to_num(np.clip(values.astype(np.float32), 0, white_level), copy=False)
    scaled *= new_white_level / white_level
    if np.dtype(dtype).kind != "f":
        scaled = np.rint(scaled, out=scaled).clip(max=np.iinfo(dtype).max, out=scaled)
    return scaled.astype(dtype)


def expand_range(image: np.ndarray, ignored: np.ndarray | None = None) -> tuple[np.ndarray, int]:
    """Returns the uint8 or uint16 `image` scaled to the range of its dtype, and its former white level.

    Args:
        image: (H, W, C). It is returned itself if it already uses the range.
        ignored: (H, W) bool, pixels that do not affect the scale.
    """
    white_level = estimate_white_level(image, ignored)
    return rescale(image, white_level, np.iinfo(image.dtype).max, image.dtype), white_level


def to_uint8(pixels: np.ndarray) -> np.ndarray:
    """Returns uint8 or full-range uint16 `pixels` as uint8."""
    if pixels.dtype == np.uint8:
        return pixels
    return cv2.convertScaleAbs(pixels, alpha=1 / 257).reshape(pixels.shape)
