"""Full-resolution compositing: low frequencies from the networks, and detail from the photo's pixels."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from threegan_jax.inference.frames.canvas import Canvas, View
from threegan_jax.inference.frames.planning import Frame
from threegan_jax.inference.geometry import (
    Box,
    dilate_square,
    find_mask_box,
    find_points_box,
    gaussian_blur,
    is_pixel_aligned,
    make_translation,
    transform_points,
    warp,
)
from threegan_jax.inference.rendering.grain import sample_grain
from threegan_jax.inference.rendering.patches import Patch

TILE_SIZE = 512
MIN_WEIGHT = 0.01  # a patch is skipped where its weight is lower
SAMPLE_COUNT = 2000  # visible pixels on which a shift is refined
# The zero step is first, so it wins ties.
SEARCH_STEPS = np.array([(x, y) for x in (0, -1, 1) for y in (0, -1, 1)])


def _write_tiles(canvas: Canvas, core: Box, render_box: Callable[[Box], np.ndarray]) -> None:
    """Writes `render_box(box)`, in the photo's units, into the hole within `core`, tile by tile."""
    for tile in core.split_tiles(TILE_SIZE):
        hole_box = find_mask_box(canvas.hole[tile.slices])
        if all(hole_box.shape):
            box = Box(*(side + tile[i % 2] for i, side in enumerate(hole_box)))
            fill = np.rint(render_box(box).clip(0, canvas.white)).astype(canvas.image.dtype)
            np.copyto(canvas.image[box.slices], fill, where=canvas.hole[box.slices][..., None])


def resize_fill(canvas: Canvas, frame: Frame, output: np.ndarray) -> None:
    """Fills the hole in `frame.core` with a bicubic resize of the networks' (h, w, 3) `output`."""
    _write_tiles(canvas, frame.core, lambda box: frame.upsample(output, box, cv2.INTER_CUBIC) * canvas.white)


def render_fill(canvas: Canvas, view: View, output: np.ndarray, patches: list[Patch]) -> None:
    """Fills the hole in the core of `view.frame` at full resolution, in place.

    Args:
        canvas: the canvas to update.
        view: the networks' input.
        output: (h, w, 3) output of the networks, in [0, 1].
        patches: the sources of detail. `output` is upsampled where their weights sum to less than 1.
    """
    frame = view.frame
    output = output * canvas.white
    layers = [
        np.dstack([patch.correction * canvas.white, patch.weight]).astype(np.float32) for patch in patches
    ]
    sources = [_refine_transform(canvas, view, patch) for patch in patches]
    # At scale 1 the networks' output already has the grain.
    grain = sample_grain(canvas, view) * np.float32(np.interp(frame.scale, [1, 2], [0, 1]))
    seam_radii = [
        math.ceil(frame.scale / 3**level) for level in range(1 + int(math.log(max(frame.scale, 1), 3)))
    ]

    def render_box(inner: Box) -> np.ndarray:
        box = inner.expand(2 * sum(seam_radii)).clip(canvas.hole.shape)
        fill = np.zeros((*box.shape, 3), np.float32)
        total, squares = np.zeros((2, *box.shape), np.float32)
        for layer, source in zip(layers, sources, strict=True):
            support = _find_support(frame, layer[..., 3], box)
            if support is None:
                continue
            upsampled = frame.upsample(layer, support)
            weight = upsampled[..., 3] * warp(canvas.visible, source, support, cv2.INTER_NEAREST, 0)
            copy = warp(canvas.image, source, support, cv2.INTER_CUBIC) + upsampled[..., :3]
            region = support.relative_to(box).slices
            fill[region] += weight[..., None] * copy
            total[region] += weight
            squares[region] += weight * weight
        fill += (1 - total)[..., None] * frame.upsample(output, box, cv2.INTER_CUBIC)
        for radius in seam_radii:
            _blend_seam(fill, canvas.image[box.slices], canvas.visible[box.slices], radius)
        # Averaging copies lowers the variance of their grain, and this restores it.
        rows, columns = (np.arange(s.start, s.stop) for s in box.slices)
        missing = np.sqrt(np.maximum(1 - squares, 0))[..., None]
        fill += missing * grain.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
        return fill[inner.relative_to(box).slices]

    _write_tiles(canvas, frame.core, render_box)


def _find_support(frame: Frame, weight: np.ndarray, box: Box) -> Box | None:
    """Returns the part of the photo `box` where the frame-sized `weight` exceeds MIN_WEIGHT, or None."""
    window = (
        find_points_box(transform_points(np.linalg.inv(frame.matrix), box.corners))
        .expand(1)
        .clip(frame.shape)
    )
    used = find_mask_box(weight[window.slices] > MIN_WEIGHT)
    if not all(used.shape):
        return None
    bounds = find_points_box(transform_points(frame.matrix, used.expand(1).corners + window[1::-1]))
    support = Box(*(min(max(side, box[i % 2]), box[2 + i % 2]) for i, side in enumerate(bounds)))
    return support if all(support.shape) else None


def _blend_seam(fill: np.ndarray, photo: np.ndarray, visible: np.ndarray, radius: int) -> None:
    """Extrapolates the residual `photo - fill` about `radius` pixels into the hole, in place."""
    if visible.any():
        window = (2 * radius + 1,) * 2
        parts = (photo - fill) * visible[..., None], visible.astype(np.float32)
        error, weight = (cv2.blur(cv2.blur(x, window), window) for x in parts)
        fill += error / np.maximum(weight, 0.4)[..., None]


def _refine_transform(canvas: Canvas, view: View, patch: Patch) -> np.ndarray:
    """Returns `patch.transform` in photo pixels, with the translation that best fits the visible edges."""
    frame = view.frame
    source = frame.matrix @ patch.transform @ np.linalg.inv(frame.matrix)
    if is_pixel_aligned(source):
        source = np.rint(source)  # an integer shift preserves the grain
    # Only edges discriminate between shifts, and those near the patch matter most.
    grey = view.image.mean(-1)
    edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3))) * ~dilate_square(view.hidden, 1)
    density = (edges * gaussian_blur(patch.weight * view.hole, 8)).astype(float).ravel()
    if frame.scale < 1.5 or density.sum() < 1e-3:
        return source
    points, weights = _sample_points(frame, density)
    target_values, target_visible = _sample_brightness(canvas, points)
    source_points = np.rint(transform_points(source, points))

    offset = np.zeros(2)
    for level in reversed(range(math.ceil(math.log2(frame.scale)))):
        candidates = offset + SEARCH_STEPS * 2**level
        values, source_visible = _sample_brightness(canvas, source_points + candidates[:, None])
        comparable = target_visible & source_visible.all(0)
        if comparable.sum() < SAMPLE_COUNT / 20:
            break
        differences = (values - target_values)[:, comparable]
        errors = np.abs(differences - np.median(differences, 1, keepdims=True)) @ weights[comparable]
        offset = candidates[errors.argmin()]
    return make_translation(*offset) @ source


def _sample_points(frame: Frame, density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns up to SAMPLE_COUNT photo pixels and their weights, from the flattened frame-sized `density`.

    This is priority sampling with fixed random numbers for each pixel, so a local change of the mask changes
    the sample only locally.
    """
    uniform = np.random.default_rng(0).random((3, density.size), np.float32)
    priorities = density / (1 - uniform[0])
    threshold = np.partition(priorities, -SAMPLE_COUNT - 1)[-SAMPLE_COUNT - 1]
    indices = np.flatnonzero(priorities > threshold)
    cells = np.column_stack(np.divmod(indices, frame.shape[1])[::-1]) + uniform[1:, indices].T - 0.5
    return np.rint(transform_points(frame.matrix, cells)), np.maximum(density[indices], threshold)


def _sample_brightness(canvas: Canvas, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the brightness at integer `points`, and whether each is visible."""
    inside = points.clip(0, np.array(canvas.visible.shape[::-1]) - 1).astype(int)
    x, y = np.moveaxis(inside, -1, 0)
    return canvas.image[y, x].mean(-1), canvas.visible[y, x] & (inside == points).all(-1)
