"""Finds the background colour of an opaque mask image, and the pixels that differ from it.

Distances between colours are the largest absolute difference of any channel, in 8-bit levels.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from threegan_jax.errors import InputError
from threegan_jax.image_files.raster import subsample

_NOISE = 32  # the largest distance that compression artefacts are assumed to reach
_DARK = 96
_TOLERANCE = 12  # the radius of a cluster of colours
_SAMPLE_COUNT = 60_000
_MAX_CLUSTER_COUNT = 12
_ADVICE = "Paint the occluder white on black, and save as PNG"


class _Cluster(NamedTuple):
    color: np.ndarray  # (C,) uint8
    area_fraction: float
    border_fraction: float

    @property
    def is_black(self) -> bool:
        return bool(self.color.max() <= _NOISE)

    @property
    def is_white(self) -> bool:
        return bool(self.color.min() >= 255 - _NOISE)

    @property
    def is_grey(self) -> bool:
        return bool(np.ptp(self.color) <= _TOLERANCE)

    @property
    def is_dominant(self) -> bool:
        return self.border_fraction >= 0.9 or (self.border_fraction >= 0.6 and self.area_fraction >= 0.5)


def find_foreground(colors: np.ndarray, *, is_exact: bool) -> np.ndarray:
    """Returns (H, W) bool, true where `colors` differs from its background.

    With hard edges, every other colour is foreground, however faint. With soft edges or noise, the threshold
    is half the distance from the background to the nearest painted colour.

    Args:
        colors: (H, W, 1 or 3) uint8.
        is_exact: false after lossy compression, and for probabilities.

    Raises:
        InputError: naming the main colours, if no background is clear.
    """
    if colors.max() <= _NOISE and not (is_exact and _has_hard_edges(colors.max(axis=-1))):
        if colors.any():
            raise InputError(
                f"it is nearly black and noisy, with {colors.max()} as its highest value. {_ADVICE}"
            )
        return np.zeros(colors.shape[:2], bool)
    sample = subsample(colors, _SAMPLE_COUNT).reshape(-1, colors.shape[2])
    clusters = [
        _Cluster(color, fraction, float(np.mean(_compute_distance(get_border(colors), color) <= _NOISE)))
        for color, fraction in _find_clusters(sample)
    ]
    background = _select_background(colors, clusters)
    if background is not None:
        distance = _compute_distance(colors, background)
        if is_exact and _has_hard_edges(distance):
            return distance > 0
        if (threshold := _find_threshold(colors, distance, background)) is not None:
            return distance >= threshold
    listing = ", ".join(
        f"#{bytes(np.resize(c.color, 3)).hex()} ({c.area_fraction:.0%})" for c in clusters[:5]
    )
    raise InputError(f"it has no clear background; its main colours are {listing}. {_ADVICE}")


def is_painted(colors: np.ndarray, region: np.ndarray) -> bool:
    """Returns whether `colors` (H, W, C) has flat colours in `region` (H, W) bool, as a photo does not."""
    sample = _sample_region(colors, region)
    _, counts = np.unique(_pack_colors(sample), return_counts=True)
    if np.sort(counts)[-8:].sum() >= 0.95 * len(sample):
        return True
    if np.mean(_compute_distance(sample, np.median(sample, axis=0).astype(np.uint8)) <= 6) >= 0.95:
        return True
    interior = region[:-1, :-1] & region[1:, :-1] & region[:-1, 1:]
    return _compute_flat_fraction(colors, interior) >= 0.9


def get_border(pixels: np.ndarray) -> np.ndarray:
    """Returns the outermost rows and columns of `pixels` (H, W, ...) as (N, ...)."""
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _select_background(colors: np.ndarray, clusters: list[_Cluster]) -> np.ndarray | None:
    """Black and white are backgrounds by convention. Any other colour must dominate the border."""
    black = next((cluster for cluster in clusters if cluster.is_black), None)
    white = next((cluster for cluster in clusters if cluster.is_white), None)
    dominant = next((cluster for cluster in clusters if cluster.is_dominant), None)
    others = [cluster for cluster in clusters if not (cluster.is_black or cluster.is_white)]
    if colors.max() <= _NOISE or (colors == colors[0, 0]).all():  # ids, or one colour that marks everything
        return np.zeros(colors.shape[2], np.uint8)
    if black is not None:
        has_color = not all(cluster.is_grey for cluster in clusters)
        if has_color and dominant is not None and (dominant.is_white or black.area_fraction < 0.01):
            return dominant.color
        if has_color and white is not None and white.border_fraction > black.border_fraction:
            return None
        has_zeros = np.mean(subsample(colors, _SAMPLE_COUNT).max(axis=-1) == 0) >= 0.01  # e.g. beside id 1
        return np.zeros_like(black.color) if has_zeros else black.color
    if white is not None and not others and colors.min() <= _NOISE:  # too little black to be sampled
        return np.zeros_like(white.color) if _is_grey(colors) else white.color
    if white is None:
        darkest = min(clusters, key=lambda cluster: cluster.color.max())
        if darkest.color.max() <= _DARK and darkest.area_fraction >= 0.3 and dominant is not darkest:
            return None if dominant else darkest.color  # a colour map's zero, such as viridis's
    if white is None or dominant is white:
        return dominant.color if dominant else None
    if dominant is None:
        return None if all(cluster.is_grey for cluster in others) else white.color
    return dominant.color if dominant.is_grey or dominant.color.max() < 128 else None


def _has_hard_edges(distance: np.ndarray) -> bool:
    """Returns whether `distance` (H, W) has flat regions, whose faint values are not noise or a ramp."""
    histogram = cv2.calcHist([distance], [0], None, [256], [0, 256]).ravel()
    level_count = np.count_nonzero(histogram)
    if level_count <= 2:
        return True
    if _compute_flat_fraction(distance[..., None], distance[:-1, :-1] > 0) < 0.5 and level_count > 8:
        return False
    if not histogram[1 : _NOISE + 1].any():
        return True
    faint = (distance > 0) & (distance <= _NOISE)
    if _compute_flat_fraction(distance[..., None], faint[:-1, :-1]) < 0.5:
        return False
    steps = np.concatenate([cv2.absdiff(x[1:], x[:-1]).ravel() for x in (distance, distance.T) if len(x) > 1])
    return bool(level_count <= _NOISE or np.count_nonzero(steps > 2) > 0.2 * np.count_nonzero(steps))


def _find_threshold(colors: np.ndarray, distance: np.ndarray, background: np.ndarray) -> float | None:
    """Returns the least distance of a foreground pixel, or None if `colors` looks like a photo."""
    peak = int(distance.max())
    if peak <= _NOISE:
        return None
    sample = _sample_region(colors, distance > _NOISE)
    paints = _find_clusters(sample, min_fraction=0.01)
    background_fraction = np.count_nonzero(distance <= _TOLERANCE) / distance.size
    foreground_fraction = np.count_nonzero(distance > _NOISE) / distance.size
    painted_fraction = sum(fraction for _, fraction in paints)
    is_flat = background_fraction + painted_fraction * foreground_fraction >= 0.85 and painted_fraction >= 0.3
    # Thin strokes, wide feathering and probabilities have no flat foreground.
    is_ramp = background_fraction >= 0.2 and _is_one_hue(sample, background) and _is_smooth(distance)
    if not (is_flat or is_ramp):
        return None
    plateaus = [
        int(_compute_distance(color[None], background)[0])
        for color, _ in paints
        if _is_plateau(colors, sample, color)
    ]
    return min([peak, *plateaus]) / 2


def _is_one_hue(sample: np.ndarray, background: np.ndarray) -> bool:
    """Returns whether the colours in `sample` (N, C) are blends of `background` and one other colour."""
    offsets = sample.astype(np.float32) - background
    direction = offsets.mean(axis=0) / max(float(np.linalg.norm(offsets.mean(axis=0))), 1e-6)
    residuals = np.linalg.norm(offsets - np.outer(offsets @ direction, direction), axis=1)
    return bool(np.mean(residuals <= _NOISE) >= 0.95)


def _is_smooth(distance: np.ndarray) -> bool:
    """Returns whether the foreground is small, or has fewer local extrema along its rows than a texture."""
    foreground = distance[:, 1:-1] > _NOISE
    if np.count_nonzero(foreground) <= 0.1 * distance.size:
        return True
    steps = np.sign(np.diff(distance.astype(np.int16), axis=1))
    return bool(np.mean((steps[:, 1:] * steps[:, :-1] < 0)[foreground]) < 0.15)


def _is_plateau(colors: np.ndarray, sample: np.ndarray, color: np.ndarray) -> bool:
    """Returns whether `color` is a histogram peak and covers an area, unlike a level of a soft edge."""
    distance = _compute_distance(sample, color)
    if np.count_nonzero(distance <= _TOLERANCE // 3) < 0.5 * np.count_nonzero(distance <= 2 * _TOLERANCE):
        return False
    region = (_compute_distance(colors, color) <= _TOLERANCE).view(np.uint8)
    interior = cv2.erode(region, np.ones((5, 5), np.uint8))
    return cv2.countNonZero(interior) > 0.1 * cv2.countNonZero(region)


def _find_clusters(sample: np.ndarray, min_fraction: float = 0.002) -> list[tuple[np.ndarray, float]]:
    """Returns well-separated frequent colours of `sample` (N, C), with the fraction of it near each."""
    clusters: list[tuple[np.ndarray, float]] = []
    remaining = sample
    while len(remaining) and len(clusters) < _MAX_CLUSTER_COUNT:
        bins = remaining >> 3  # the fullest bin of 8 levels locates a cluster despite noise
        color = _find_mode(remaining[(bins == _find_mode(bins)).all(axis=1)])
        distance = _compute_distance(remaining, color)
        fraction = np.count_nonzero(distance <= _TOLERANCE) / len(sample)
        if clusters and fraction < min_fraction:
            break
        clusters.append((color, fraction))
        remaining = remaining[distance > _NOISE]
    return clusters


def _find_mode(sample: np.ndarray) -> np.ndarray:
    _, indices, counts = np.unique(_pack_colors(sample), return_index=True, return_counts=True)
    return sample[indices[counts.argmax()]]


def _pack_colors(sample: np.ndarray) -> np.ndarray:
    return sample.astype(np.int32) @ (256 ** np.arange(sample.shape[1], dtype=np.int32))


def _sample_region(colors: np.ndarray, region: np.ndarray) -> np.ndarray:
    indices = np.flatnonzero(region)
    return colors.reshape(-1, colors.shape[2])[indices[:: 1 + len(indices) // _SAMPLE_COUNT]]


def _compute_distance(colors: np.ndarray, color: np.ndarray) -> np.ndarray:
    channels = zip(np.moveaxis(colors, -1, 0), color, strict=True)
    return functools.reduce(
        np.maximum, (np.maximum(x, level) - np.minimum(x, level) for x, level in channels)
    )


def _compute_flat_fraction(colors: np.ndarray, region: np.ndarray) -> float:
    """Returns the fraction of `region` (H - 1, W - 1) that equals its right and lower neighbours."""
    is_flat = region.copy()
    for band in np.moveaxis(colors, -1, 0):
        is_flat &= (band[:-1, :-1] == band[1:, :-1]) & (band[:-1, :-1] == band[:-1, 1:])
    return np.count_nonzero(is_flat) / count if (count := np.count_nonzero(region)) else 1.0


def _is_grey(colors: np.ndarray) -> bool:
    return bool(np.ptp(colors, axis=-1).max() <= _NOISE)
