"""The full-resolution state of a fill, and its resampling into a frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.inference.frames.planning import Frame

ROUNDING_TOLERANCE = 1e-3  # a smaller hidden fraction of a frame pixel is rounding error


@dataclass(frozen=True)
class Canvas:
    """Photo-sized arrays that each frame updates in place. They never hold a hidden value."""

    image: np.ndarray  # zero where not visible
    hole: np.ndarray  # the pixels that are still to be filled
    visible: np.ndarray  # the pixels that may be read and copied, including the fills of earlier frames
    labels: np.ndarray | None
    layout: np.ndarray | None

    @property
    def white(self) -> int:
        return int(np.iinfo(self.image.dtype).max)


def make_canvas(
    image: np.ndarray,
    hole: np.ndarray,
    unseen: np.ndarray,
    labels: np.ndarray | None,
    layout: np.ndarray | None,
) -> Canvas:
    """Copies the inputs into a canvas, and erases the hidden values.

    Args:
        image: (H, W, 3) uint8 or uint16.
        hole: (H, W) bool, the pixels to fill.
        unseen: (H, W) bool, the pixels that must not be read or copied. It includes `hole`.
        labels: (H, W) uint8 class ids, read outside `hole`.
        layout: (H, W) uint8 class ids, read inside `hole`.
    """
    visible = ~unseen
    if labels is not None:
        labels = np.where(hole, np.uint8(classes.UNLABELLED), labels)
    return Canvas(cv2.copyTo(image, visible.view(np.uint8)), hole.copy(), visible, labels, layout)


@dataclass(frozen=True)
class View:
    """A canvas resampled to a frame's resolution."""

    frame: Frame
    image: np.ndarray  # float32 in [0, 1]; zero where hidden
    hole: np.ndarray
    hidden: np.ndarray  # the hole, and all other pixels that are not visible
    labels: np.ndarray
    layout: np.ndarray  # unlabelled outside the hole


def sample_view(canvas: Canvas, frame: Frame) -> View:
    """Resamples `canvas` into `frame`."""
    outside = frame.find_outside(canvas.hole.shape)
    hidden_fraction = 1 - frame.downsample(canvas.visible)
    # One hidden pixel hides its frame pixel, unless a fine-grained mask would then hide most of the frame.
    threshold = (
        ROUNDING_TOLERANCE
        if (hidden_fraction > ROUNDING_TOLERANCE).mean() < hidden_fraction.mean() + 0.25
        else 0.5
    )
    hidden = (hidden_fraction > threshold) | outside
    hole = hidden & ~outside & (frame.downsample(canvas.hole) > 0)
    visible_weight = np.maximum(frame.downsample(canvas.visible, cv2.INTER_CUBIC), 0.25)
    image = frame.downsample(canvas.image, cv2.INTER_CUBIC) / canvas.white / visible_weight[..., None]

    def sample_masked_ids(array: np.ndarray | None, mask: np.ndarray) -> np.ndarray:
        unlabelled = np.uint8(classes.UNLABELLED)
        return np.where(mask, unlabelled if array is None else frame.sample_ids(array), unlabelled)

    image = image.clip(0, 1) * ~hidden[..., None]
    return View(
        frame,
        image,
        hole,
        hidden,
        sample_masked_ids(canvas.labels, ~hidden),
        sample_masked_ids(canvas.layout, hole),
    )
