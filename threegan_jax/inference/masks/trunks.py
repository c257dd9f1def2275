"""Traces trunks down from their crowns. Predicted labels often end above the ground and leave a stump."""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np

from threegan_jax.inference.geometry import label_components
from threegan_jax.inference.masks.grids import remove_small_components

MIN_CROWN_FRACTION = 0.005  # of the area
# As fractions of the mean side: the height and maximum width of a trunk's labelled stub, and trunk widths.
STUB_HEIGHT, STUB_WIDTH, WIDTHS = 0.03, 0.09, (0.008, 0.014, 0.022, 0.034)
BRANCH_PROBABILITY = 0.05
FORK_HEIGHT, FORK_SLOPE = 0.25, 0.7  # of the wedge above a trunk that holds its branches
SLOPES = np.linspace(-0.15, 0.15, 7)
BARK_TOLERANCE = 0.12  # in any channel, on a scale of 0 to 1
ROW_PENALTY = 0.35  # subtracted from each row's contrast
MIN_SCORE = 0.015  # the sum over the rows, as a fraction of the mean side


def find_trunks(image: np.ndarray, crowns: np.ndarray, probability: np.ndarray | None = None) -> np.ndarray:
    """Extends each narrow stub at the bottom of `crowns` along the straight band of its color.

    Args:
        image: (h, w, 3) float32 in [0, 1].
        crowns: (h, w) bool.
        probability: (h, w), of vegetation. Branches below a crown have a low one: with it, they are
            stubs too, and are included where they lead to a trunk.

    Returns:
        (h, w) bool.
    """
    trunks = np.zeros(crowns.shape, np.uint8)
    side = np.sqrt(crowns.size)
    stubs, branches = list(_find_stubs(crowns, side)), np.zeros_like(crowns)
    if probability is not None:
        components, (crown_areas,) = label_components(crowns | (probability > BRANCH_PROBABILITY), crowns)
        branches = (crown_areas > MIN_CROWN_FRACTION * crowns.size)[components]
        stubs += _find_stubs(branches, side)
    for rows, columns in stubs:
        tip, colors = rows.max(), image[rows, columns]
        brightness = colors.sum(-1)
        bark = np.median(colors[brightness <= np.median(brightness)], 0)  # the brighter half may be wall
        matches = np.abs(image[tip:] - bark).max(-1) < BARK_TOLERANCE
        score, corners = _fit_band(matches.astype(np.float32), np.unique(columns), side)
        if score > MIN_SCORE * side:
            cv2.fillConvexPoly(trunks[tip:], corners, 1)
            heights = tip - np.arange(len(crowns))[:, None]
            offsets = np.abs(np.arange(crowns.shape[1]) - columns.mean())
            in_fork = (heights < FORK_HEIGHT * side) & (offsets < FORK_SLOPE * heights + WIDTHS[-1] * side)
            trunks |= branches & in_fork & ~crowns
    return trunks.view(bool)


def _find_stubs(crowns: np.ndarray, side: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the rows and columns of each narrow local extremum of the crowns' lower outline."""
    rows, columns = np.nonzero(remove_small_components(crowns, MIN_CROWN_FRACTION))
    lowest = np.full(crowns.shape[1], -1)
    np.maximum.at(lowest, columns, rows)
    radius, previous_column = int(0.7 * STUB_WIDTH * side), -np.inf
    for column, tip in enumerate(lowest):
        window = lowest[max(0, column - radius) : column + radius + 1]
        if tip == window.max() >= 0 and column > previous_column + radius:
            stub = (rows >= tip - STUB_HEIGHT * side) & (np.abs(columns - column) <= radius)
            previous_column = column
            if np.ptp(columns[stub]) < STUB_WIDTH * side:
                yield rows[stub], columns[stub]


def _fit_band(matches: np.ndarray, starts: np.ndarray, side: float) -> tuple[float, np.ndarray]:
    """Returns the score and corners of the band from row 0 that `matches` where its two flanks do not."""
    rows = np.arange(len(matches))[:, None]
    bands = []
    for width, slope in itertools.product({int(fraction * side) | 1 for fraction in WIDTHS}, SLOPES):
        centers = np.rint(starts + slope * rows).astype(int)
        means = cv2.blur(matches, (width, 1))
        left, inside, right = (
            means[rows, np.clip(centers + offset, 0, matches.shape[1] - 1)] for offset in (-width, 0, width)
        )
        scores = np.cumsum(inside - np.maximum(left, right) - ROW_PENALTY, 0)
        end, start = np.unravel_index(scores.argmax(), scores.shape)
        top, bottom = centers[0, start], centers[end, start]
        # Twice the fitted width, to include the sunlit side.
        corners = [(top - width, 0), (top + width, 0), (bottom + width, end), (bottom - width, end)]
        bands.append((float(scores.max()), np.array(corners, np.int32)))
    return max(bands, key=lambda band: band[0])
