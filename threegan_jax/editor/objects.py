"""The outlines of a photo's removable objects, which the page makes clickable."""

from dataclasses import dataclass

import cv2
import numpy as np

from threegan_jax.image_files.raster import resize_nearest
from threegan_jax.inference.masks.grids import limit_shape

OUTLINE_GRID_SIDE = 1024  # objects are outlined with at most this long side
SAMPLE_COUNT = 500  # pixels that decide whether an object counts as removed


@dataclass(frozen=True, eq=False)
class Outline:
    """One object.

    Attributes:
        id: its value in `Detection.objects`.
        polygons: lists of [x, y] in photo pixels.
        samples: the rows and the columns of some of its pixels.
    """

    id: int
    polygons: list[list[list[int]]]
    samples: tuple[np.ndarray, np.ndarray]

    def is_removed(self, mask: np.ndarray) -> bool:
        """Returns whether `mask`, (H, W) bool, covers most of the object."""
        return bool(mask[self.samples].mean() > 0.5)


def trace_objects(objects: np.ndarray) -> list[Outline]:
    """Returns the outlines of `objects`, (H, W) int32 ids, the largest first, so that it is drawn lowest."""
    grid = resize_nearest(objects, limit_shape(objects.shape, OUTLINE_GRID_SIDE))
    row_step, column_step = np.divide(objects.shape, grid.shape)
    areas = np.bincount(grid.ravel())
    outlines = []
    for object_id in sorted(np.flatnonzero(areas[1:]) + 1, key=lambda index: -areas[index]):
        region = grid == object_id
        contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        polygons = [
            np.rint((cv2.approxPolyDP(contour, 1, closed=True)[:, 0] + 0.5) * (column_step, row_step))
            for contour in contours
        ]
        rows, columns = (indices[:: 1 + len(indices) // SAMPLE_COUNT] + 0.5 for indices in np.nonzero(region))
        samples = (rows * row_step).astype(int), (columns * column_step).astype(int)
        outlines.append(Outline(int(object_id), [item.astype(int).tolist() for item in polygons], samples))
    return outlines
