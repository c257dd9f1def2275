"""Detects the shadows that trees cast on a wall."""

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.inference.geometry import dilate_square, label_components, masked_blur
from threegan_jax.inference.masks.grids import compute_distance

# Distances from a crown, as fractions of the mean side: of a shadow's nearest pixel, and of most of it.
CONTACT_DISTANCE, SEARCH_DISTANCE = 0.08, 0.25
MIN_NEARBY_FRACTION = 0.8
MIN_AREA_FRACTION = 0.001
LIT_PERCENTILE, MAX_BRIGHTNESS_RATIO = 70, 0.72
MAX_TINT = 0.2  # in log units, across the axis from sunlight to skylight
PLAIN_TOLERANCE = 0.25  # in log units, around the lit brightness
# The outline against plain, lit wall: as fractions of the mean side, and of the perimeter.
MIN_OUTLINE_LENGTH, MIN_PLAIN_PERIMETER = 0.1, 0.25
MAX_RECTILINEARITY = 0.35  # 1 for an outline of two perpendicular directions, 0 for an isotropic one


def find_tree_shadows(image: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Finds regions near a crown that have the wall's hue, are darker, and have an irregular outline.

    The shadows of eaves and balconies, and darker materials, have rectilinear outlines.

    Args:
        image: (h, w, 3) float32 RGB in [0, 1].
        ids: (h, w) extended ids.

    Returns:
        (h, w) bool.
    """
    vegetation, side = ids == classes.VEGETATION, ids.size**0.5
    wall = ~dilate_square(ids != classes.WALL, 1)
    if not vegetation.any():
        return vegetation
    distance = compute_distance(vegetation) / side
    nearby = wall & (distance < SEARCH_DISTANCE)
    if not nearby.any():
        return nearby
    log_color = masked_blur(np.log(image + np.float32(0.02)), wall, 1.0)
    brightness, tint = log_color.mean(-1), log_color @ np.array([-0.5, 1, -0.5])
    lit_brightness = np.percentile(brightness[nearby], LIT_PERCENTILE)
    dark = wall & (brightness < lit_brightness + np.log(MAX_BRIGHTNESS_RATIO))
    lit = wall & ~dark
    dark &= np.abs(tint - np.median(tint[lit & nearby])) < MAX_TINT
    dark = cv2.morphologyEx(dark.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)).view(bool)

    outline = dark & dilate_square(lit, 1)
    plain = lit & (np.abs(brightness - lit_brightness) < PLAIN_TOLERANCE)
    plain = ~dilate_square(~plain, 2)
    perimeter = dark & dilate_square(~dark, 1) & ~dilate_square(vegetation, 3)
    components, (areas, nearby_areas, contacts, perimeters, lengths) = label_components(
        dark,
        dark,
        dark & nearby,
        dark & (distance < CONTACT_DISTANCE),
        perimeter,
        outline & dilate_square(plain, 7),
    )
    shadows = (
        (areas > MIN_AREA_FRACTION * ids.size)
        & (nearby_areas > MIN_NEARBY_FRACTION * areas)
        & (contacts > 0)
        & (lengths > np.maximum(MIN_OUTLINE_LENGTH * side, MIN_PLAIN_PERIMETER * perimeters))
        & (_compute_rectilinearity(brightness, components, outline) < MAX_RECTILINEARITY)
    )
    return shadows[components]


def _compute_rectilinearity(
    brightness: np.ndarray, components: np.ndarray, outline: np.ndarray
) -> np.ndarray:
    """Returns for each component the mean resultant length of 4 × the gradient angle on its `outline`."""
    dx, dy = (cv2.Scharr(brightness, -1, *order)[outline] for order in ((1, 0), (0, 1)))
    angles, count = 4 * np.arctan2(dy, dx), components.max() + 1
    cosines, sines, lengths = (
        np.bincount(components[outline], weights, count) for weights in (np.cos(angles), np.sin(angles), None)
    )
    return np.hypot(cosines, sines) / np.maximum(lengths, 1)
