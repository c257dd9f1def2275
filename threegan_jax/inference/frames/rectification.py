"""Rectification from vanishing points: under perspective, a wall repeats only in its own plane."""

import cv2
import numpy as np

from threegan_jax.inference.frames.planning import Frame
from threegan_jax.inference.geometry import (
    dilate_square,
    find_points_box,
    make_box_transform,
    make_full_box,
    make_translation,
    transform_points,
)

MIN_LINE_LENGTH = 8  # pixels; the direction of a shorter line is noise
MIN_INLIER_COUNT = 8  # lines that must meet in a vanishing point
ANGLE_TOLERANCE = 0.02  # radians by which a line may miss its vanishing point
MIN_GAIN = 1.1  # the weight of the lines that the plane aligns, over that of the lines already aligned
MAX_WIDENING = 1.6  # the largest factor by which the frame may grow to contain the hole


def rectify_frame(frame: Frame, image: np.ndarray, hidden: np.ndarray, target: np.ndarray) -> Frame | None:
    """Finds the frame in which the wall around `target` is fronto-parallel.

    Args:
        frame: the frame of the other arguments.
        image: (h, w, 3) in [0, 1].
        hidden: (h, w) bool, the pixels that must not be read.
        target: (h, w) bool, the pixels to fill.

    Returns:
        A frame with the same shape and core, or None if `frame` is rectified or has no dominant plane.
    """
    height, width = frame.shape
    to_frame = make_translation(width / 2, height / 2) @ np.diag([max(frame.shape) / 2] * 2 + [1])
    ends, weights = _detect_lines(image, hidden, target)
    ends = transform_points(np.linalg.inv(to_frame), ends)
    horizontal_point, horizontal_gain = _fit_vanishing_point(ends, weights, max_slope=0.6)
    vertical_point, vertical_gain = _fit_vanishing_point(ends[..., ::-1], weights, max_slope=0.3)
    if max(horizontal_gain, vertical_gain) < MIN_GAIN:
        return None
    plane = to_frame @ np.stack([horizontal_point, vertical_point[[1, 0, 2]], [0, 0, 1]], 1)
    to_plane = np.linalg.inv(plane)
    outline = make_full_box(frame.shape).corners
    if (outline @ to_plane[2, :2] + to_plane[2, 2]).min() < 0.25:  # the plane's horizon is nearly in view
        return None

    # The rectangle through the midpoints of the sides covers about the same area, with little padding.
    midpoints = transform_points(to_plane, (outline + np.roll(outline, 1, 0)) / 2)
    target_points = transform_points(to_plane, np.argwhere(dilate_square(target, 1))[:, ::-1])
    precision = 1e4  # boxes have integer coordinates
    default_box, box = (
        find_points_box(midpoints * precision),
        find_points_box(np.concatenate([midpoints, target_points]) * precision),
    )
    if max(np.divide(box.shape, default_box.shape)) > MAX_WIDENING:
        return None
    matrix = plane @ np.diag([1 / precision, 1 / precision, 1]) @ make_box_transform(frame.shape, box)
    if (outline @ matrix[2, :2] + matrix[2, 2]).min() < 0.25:
        return None
    return Frame(frame.shape, frame.matrix @ matrix, frame.core)


def _detect_lines(image: np.ndarray, hidden: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns (N, 2, 2) endpoints of visible segments, and weights that favour long ones near `target`."""
    grey = np.rint(image.mean(-1).clip(0, 1) * 255).astype(np.uint8)
    segments = cv2.createLineSegmentDetector().detect(grey)[0]
    ends = np.zeros((0, 2, 2)) if segments is None else segments.reshape(-1, 2, 2).astype(float)
    along = np.array([0.25, 0.5, 0.75])[:, None, None]
    points = np.rint(ends[:, 0] * along + ends[:, 1] * (1 - along)).astype(int)
    x, y = points.clip(0, np.array(grey.shape[::-1]) - 1).transpose(2, 0, 1)
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    on_outline = dilate_square(hidden, 2)[y, x].any(0)
    kept = (lengths >= MIN_LINE_LENGTH) & ~on_outline
    distance = cv2.distanceTransform((~target).view(np.uint8), cv2.DIST_L2, 3)[y[1], x[1]]
    return ends[kept], (np.minimum(lengths, 60) / (1 + distance / 60))[kept]


def _fit_vanishing_point(ends: np.ndarray, weights: np.ndarray, max_slope: float) -> tuple[np.ndarray, float]:
    """Returns the vanishing point of the segments along the first axis, as (1, slope, 1 / distance).

    Also returns the weight of its inliers divided by the weight of the segments parallel to that axis.
    """
    axis = np.array([1.0, 0, 0])
    direction = ends[:, 1] - ends[:, 0]
    along = np.abs(direction[:, 1]) < np.abs(direction[:, 0])
    ends, direction, weights = ends[along], direction[along], weights[along]
    midpoint = ends.mean(1)
    normal = direction[:, ::-1] * [1, -1] / np.linalg.norm(direction, axis=1, keepdims=True)
    lines = np.column_stack([normal, -(normal * midpoint).sum(1)])

    def score_lines(points: np.ndarray, tolerance: float) -> np.ndarray:
        x, y = (points[..., i, None] - points[..., 2, None] * midpoint[:, i] for i in range(2))
        return np.exp(-0.5 * np.square(points @ lines.T) / ((x * x + y * y + 1e-9) * tolerance**2))

    slopes, inverse_distances = np.meshgrid(
        np.linspace(-max_slope, max_slope, 25), np.linspace(-0.6, 0.6, 21)
    )
    grid = np.stack([np.ones(slopes.size), slopes.ravel(), inverse_distances.ravel()], 1)
    point = grid[(score_lines(grid, 2 * ANGLE_TOLERANCE) @ weights).argmax()]
    for tolerance in np.geomspace(2 * ANGLE_TOLERANCE, ANGLE_TOLERANCE / 2, 6):
        weighted = lines[:, 1:].T * weights * score_lines(point, tolerance)
        point = np.array(
            [1, *np.linalg.solve(weighted @ lines[:, 1:] + 0.1 * np.eye(2), -weighted @ lines[:, 0])]
        )
    if score_lines(point, ANGLE_TOLERANCE).sum() < MIN_INLIER_COUNT:
        return axis, 1.0
    return point, float(
        score_lines(point, ANGLE_TOLERANCE) @ weights / (score_lines(axis, ANGLE_TOLERANCE) @ weights + 1e-9)
    )
