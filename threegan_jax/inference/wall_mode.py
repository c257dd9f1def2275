"""`wall=True`: the image is one wall, so sky, roof and ground are neither copied nor completed."""

import contextlib
from collections.abc import Iterator

import numpy as np

from threegan_jax import classes
from threegan_jax.inference.frames.canvas import Canvas

NON_WALL_CLASSES = (classes.ROOF, classes.SKY, classes.OTHER)
# In an image that is known to be a wall, a class that covers more of the visible pixels is mislabelled wall.
MAX_CLASS_FRACTION = 0.4
MAX_TOTAL_FRACTION = 0.7  # the same for all NON_WALL_CLASSES together


@contextlib.contextmanager
def hide_non_wall(canvas: Canvas) -> Iterator[None]:
    """Hides the visible pixels of NON_WALL_CLASSES until exit, and relabels mislabelled ones as wall."""
    if canvas.labels is None:
        yield
        return
    hidden = np.zeros_like(canvas.visible)
    visible_area = np.count_nonzero(canvas.visible)
    regions = [canvas.visible & (canvas.labels == class_id) for class_id in NON_WALL_CLASSES]
    for region in sorted(regions, key=np.count_nonzero):
        if (
            np.count_nonzero(region) > MAX_CLASS_FRACTION * visible_area
            or np.count_nonzero(hidden | region) > MAX_TOTAL_FRACTION * visible_area
        ):
            canvas.labels[region] = classes.WALL
        else:
            hidden |= region
    pixels = canvas.image[hidden]
    canvas.image[hidden], canvas.visible[hidden] = 0, False
    yield
    canvas.image[hidden], canvas.visible[hidden] = pixels, True
