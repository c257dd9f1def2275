"""Windows and doors as boxes: those of a drawn layout, and those that the model predicts behind the mask."""

from typing import NamedTuple

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.image_files.raster import resize_nearest
from threegan_jax.inference.masks.grids import limit_shape

OPENING_CLASSES = {"window": classes.WINDOW, "door": classes.DOOR}
GRID_SIDE = 1024  # predicted labels are examined with at most this long side
MIN_SIDE_FRACTION = 0.012  # of the photo's mean side; a thinner predicted region is noise
MIN_MASKED_FRACTION = 0.25  # of a predicted region; with less, the opening counts as visible
MAX_OVERRIDDEN_FRACTION = 0.25  # of a predicted box; with more under the layout, the user has replaced it


class Opening(NamedTuple):
    kind: str  # a key of OPENING_CLASSES
    box: tuple[int, int, int, int]  # left, top, right, bottom, in photo pixels
    is_drawn: bool


def find_predicted_openings(labels: np.ndarray, mask: np.ndarray, shape: tuple[int, ...]) -> list[Opening]:
    """Returns the windows and doors of `labels` that lie behind `mask`.

    Args:
        labels: (h, w) uint8 class ids, completed behind the mask.
        mask: (h, w) bool.
        shape: the photo's (H, W), to which the boxes are scaled.
    """
    grid_shape = limit_shape(labels.shape, GRID_SIDE)
    labels, mask = resize_nearest(labels, grid_shape), resize_nearest(mask, grid_shape)
    min_side = MIN_SIDE_FRACTION * np.sqrt(labels.size)
    box_scale = np.tile(np.divide(shape[1::-1], grid_shape[::-1]), 2)
    openings = []
    for kind, class_id in OPENING_CLASSES.items():
        regions, boxes = _remove_thin_parts(labels == class_id, min_side), []
        remainder = regions & mask
        for left, top, right, bottom in _find_boxes(regions):
            box = np.s_[top:bottom, left:right]
            if mask[box][regions[box]].mean() >= MIN_MASKED_FRACTION:
                boxes.append((left, top, right, bottom))
                remainder[box] = False
        # Of a mostly visible region, such as a shop front, only large masked parts are editable.
        for corners in boxes + _find_boxes(_remove_thin_parts(remainder, 4 * min_side)):
            scaled_corners = np.rint(box_scale * corners).astype(int)
            openings.append(Opening(kind, tuple(scaled_corners.tolist()), is_drawn=False))
    return openings


def find_drawn_openings(layout: np.ndarray | None) -> list[Opening]:
    """Returns the windows and doors of `layout`, (H, W) uint8 class ids."""
    if layout is None:
        return []
    return [
        Opening(kind, box, is_drawn=True)
        for kind, class_id in OPENING_CLASSES.items()
        for box in _find_boxes(layout == class_id)
    ]


def remove_overridden(openings: list[Opening], layout: np.ndarray | None) -> list[Opening]:
    """Returns those of the predicted `openings` that `layout`, (H, W) uint8, leaves to the model."""
    if layout is None:
        return openings

    def compute_overridden_fraction(left: int, top: int, right: int, bottom: int) -> float:
        return float(np.mean(layout[top:bottom, left:right] != classes.UNLABELLED))

    return [item for item in openings if compute_overridden_fraction(*item.box) < MAX_OVERRIDDEN_FRACTION]


def _remove_thin_parts(regions: np.ndarray, min_side: float) -> np.ndarray:
    kernel = np.ones((int(min_side) | 1,) * 2, np.uint8)
    return cv2.morphologyEx(regions.view(np.uint8), cv2.MORPH_OPEN, kernel).view(bool)


def _find_boxes(regions: np.ndarray) -> list[tuple[int, int, int, int]]:
    contours, _ = cv2.findContours(regions.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return sorted((x, y, x + width, y + height) for x, y, width, height in map(cv2.boundingRect, contours))
