"""Blank margins of rectified photos: a constant grey or black region outside straight lines."""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from threegan_jax.inference.frames.canvas import Canvas

ANALYSIS_SIZE = 768  # larger photos are subsampled to about this size
RINGING_TOLERANCE, FLAT_TOLERANCE = 10, 2  # JPEG noise in grey levels, near the border and elsewhere
MIN_BORDER_LENGTH = 0.08  # as a fraction of the photo's mean side
LINE_TOLERANCE = 1.5  # pixels
FRINGE_WIDTH = 0.008  # as a fraction of the mean side; resampling mixes this strip with the margin


class Margin(NamedTuple):
    lines: np.ndarray  # (N, 3): ax + by + c is the distance outside the content
    level: int  # in the photo's units

    def make_mask(self, shape: tuple[int, ...], fringe: float = 0) -> np.ndarray:
        """Returns the boolean mask of the margin in an image of `shape`, dilated by `fringe` pixels."""
        rows, columns = (np.arange(n, dtype=np.float32) for n in shape)
        outside = np.zeros(shape, bool)
        for a, b, offset in self.lines:
            outside |= a * columns > -(b * rows + offset + fringe)[:, None]
        return outside


@contextlib.contextmanager
def hide_margin(canvas: Canvas) -> Iterator[None]:
    """Hides the margin of `canvas`, if any. On exit, restores it and extends it through the hole."""
    margin = find_margin(canvas.image, canvas.visible)
    if margin is None:
        yield
        return
    shape = canvas.hole.shape
    hidden_margin = margin.make_mask(shape) & canvas.hole
    visible_margin = margin.make_mask(shape, FRINGE_WIDTH * np.mean(shape)) & canvas.visible
    pixels = canvas.image[visible_margin]
    canvas.image[visible_margin], canvas.visible[visible_margin], canvas.hole[hidden_margin] = 0, False, False
    yield
    canvas.image[visible_margin], canvas.image[hidden_margin] = pixels, margin.level


def find_margin(image: np.ndarray, visible: np.ndarray) -> Margin | None:
    """Returns the margin of (H, W, 3) `image`, found from its (H, W) `visible` pixels, or None."""
    step, unit = -(-max(visible.shape) // ANALYSIS_SIZE), np.iinfo(image.dtype).max // 255
    subsampled, visible = np.int16(image[::step, ::step] // unit), visible[::step, ::step]
    perimeter = np.ones_like(visible)
    perimeter[1:-1, 1:-1] = False
    perimeter_pixels = subsampled[perimeter & visible]
    greys = perimeter_pixels[np.ptp(perimeter_pixels, axis=-1) <= FLAT_TOLERANCE, 1]
    greys = greys[greys < 200]  # white is more often the sky
    if len(greys) < MIN_BORDER_LENGTH * np.mean(visible.shape):
        return None
    level = int(np.bincount(greys).argmax())
    distance = functools.reduce(np.maximum, np.moveaxis(np.abs(subsampled - level), -1, 0))
    content = cv2.medianBlur((visible & (distance > RINGING_TOLERANCE)).astype(np.uint8), 3)
    lines = [line for line in _fit_hull_lines(content) if _is_border(line, content > 0, visible, distance)]
    if not lines:
        return None
    inside = visible & ~Margin(np.array(lines), level).make_mask(visible.shape)
    if np.count_nonzero(inside & (distance <= FLAT_TOLERANCE)) > 0.25 * np.count_nonzero(inside):
        return None  # the wall itself has this flat color, as in a drawing
    return Margin(np.array(lines) * np.array([1, 1, step], np.float32), level * unit)


def _fit_hull_lines(content: np.ndarray) -> list[np.ndarray]:
    """Returns the sides of the convex hull of `content`, in the form of `Margin.lines`."""
    contours = cv2.findContours(content, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not contours:
        return []
    points = np.concatenate(contours)
    corners = cv2.approxPolyDP(cv2.convexHull(points), LINE_TOLERANCE, closed=True)[:, 0]
    points, lines = points[:, 0].astype(np.float32), []
    for start, end in zip(corners, np.roll(corners, -1, 0), strict=True):
        if (length := np.hypot(*(end - start))) < MIN_BORDER_LENGTH * np.mean(content.shape):
            continue
        normal = (end - start)[::-1] * (1, -1) / length
        inliers = points[np.abs((points - start) @ normal) <= LINE_TOLERANCE]
        dx, dy, x, y = cv2.fitLine(inliers, cv2.DIST_HUBER, 0, 0.01, 0.01).ravel()
        normal = np.array([dy, -dx]) * np.sign(normal @ (dy, -dx))
        lines.append(np.array([*normal, -normal @ (x, y) - 0.5], np.float32))
    return lines


def _is_border(line: np.ndarray, content: np.ndarray, visible: np.ndarray, distance: np.ndarray) -> bool:
    """Returns whether `content` touches most of the visible part of `line`, with a flat region outside."""
    normal, offset, shape = line[:2], line[2], content.shape
    along = np.arange(-sum(shape), sum(shape))[:, None] * normal[::-1] * (1, -1)
    pairs = np.rint([along + (side - offset) * normal for side in (-2, 2)]).astype(int)
    x, y = np.moveaxis(pairs[:, ((pairs >= 0) & (pairs < shape[::-1])).all((0, 2))], -1, 0)
    touches = content[y[0], x[0]][visible[y, x].all(0)]
    if touches.sum() < max(MIN_BORDER_LENGTH * np.mean(shape), 0.6 * len(touches)):
        return False
    outside = visible & Margin(line[None], 0).make_mask(shape, -1.5)
    return bool(outside.any() and np.mean(distance[outside] <= FLAT_TOLERANCE) >= 0.7)
