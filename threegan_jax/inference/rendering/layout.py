"""Enforces a layout where the blended copies contradict it.

The copies follow the period of the wall, and a layout need not. A visible window, door or railing is
therefore pasted where the layout adds one, and plain wall where it removes one.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.inference.frames.canvas import View
from threegan_jax.inference.geometry import (
    Box,
    compute_window_means,
    dilate_square,
    find_mask_box,
    gaussian_blur,
    make_box_transform,
    make_full_box,
    make_translation,
    masked_blur,
    warp,
)
from threegan_jax.inference.rendering.patches import Patch, make_copy_matrix, overlay_patches
from threegan_jax.scene import Scene

ELEMENTS = (classes.WINDOW, classes.DOOR, classes.RAILING)  # in the order in which they are pasted
MIN_WIDTH = 5  # frame pixels; narrower regions are ignored
MIN_BORDER, BORDER_FRACTION = 3, 0.25  # an element's frame and sill: in pixels, and relative to its width
PRESENT_FRACTION, GHOSTING_FRACTION = 0.7, 0.25  # blend weight at which an element is present, or visible
MAX_STRETCH = 2.5
VERTICAL_COST = 0.3  # of a source that is one frame height above or below


def enforce_layout(view: View, output: np.ndarray, scene: Scene) -> tuple[np.ndarray, list[Patch]]:
    """Returns the (h, w, 3) `output` corrected to `view.layout`, and the patches that were pasted."""
    patches: list[Patch] = []
    if (view.layout == classes.UNLABELLED).all():
        return output, patches
    fractions = {kind: _compute_class_fractions(view, scene, kind) for kind in ELEMENTS}
    edits = list(_find_removals(view, output, np.sum(list(fractions.values()), 0).max(0)))
    for kind, fraction in fractions.items():
        edits += _find_insertions(view, kind, fraction.min(0))
    for area, transform in edits:
        copy = _warp_frame(view.image, transform, cv2.INTER_LINEAR)
        valid = _warp_frame(~view.hidden, transform)
        boundary = area & dilate_square(~area, 1) & valid
        if not boundary.any():
            continue
        offset = np.median((output - copy)[boundary], 0)
        correction = offset + masked_blur((output - copy - offset).clip(-0.1, 0.1), boundary, 2 * MIN_BORDER)
        weight = gaussian_blur(area, 1) * valid
        output = output + (weight * view.hidden)[..., None] * (copy + correction - output)
        patches = overlay_patches(patches, [Patch(transform, weight, correction)])
    return output, patches


def _compute_class_fractions(view: View, scene: Scene, kind: int) -> np.ndarray:
    """Returns (2, h, w): the fractions of the blend's color and detail that come from class `kind`."""
    assert scene.prior is not None
    is_kind, width = view.labels == kind, view.frame.shape[1]
    sources = [
        _warp_frame(is_kind, make_copy_matrix(row, width))
        for row in np.asarray(scene.prior.copies.transforms)[0]
    ]
    logits = np.asarray(scene.prior.logits)[0, 0]
    weights = np.exp(logits - logits.max(0)) * np.asarray(scene.prior.copies.valid_fraction)[0]
    color = [cv2.resize(weight, is_kind.shape[::-1]) for weight in weights / (weights.sum(0) + 1e-9)]
    return (np.array([color, np.asarray(scene.prior.weights)[0]]) * sources).sum(1)


def _find_insertions(view: View, kind: int, blended: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each element of class `kind` that the blend lacks, and the transform to the most similar one."""
    source_kind, sources = kind, _find_unoccluded(view, kind)
    if not sources and kind == classes.DOOR:  # a window resembles a door more than plain wall does
        source_kind, sources = classes.WINDOW, _find_unoccluded(view, classes.WINDOW)
    source_mask = np.where(view.hidden, 2, view.labels == source_kind).astype(np.uint8)
    for region in _split_components((view.labels == kind) | (view.layout == kind)):
        missing = _remove_slivers(region & view.hole & (blended < PRESENT_FRACTION))
        if not sources or view.hole[region].mean() < 0.7 or not missing.any():
            continue
        box = find_mask_box(region)
        context = box.expand(MIN_BORDER).clip(region.shape)
        transforms = [_map_box(box, source) for source in sources]
        stretches = np.abs(np.log([transform.diagonal()[:2] for transform in transforms]))
        shapes = np.array([warp(source_mask, x, context, cv2.INTER_NEAREST, 2) for x in transforms])
        shape_errors = (shapes != region[context.slices]).mean((1, 2))
        vertical_distances = np.abs([source.top - box.top for source in sources]) / len(region)
        best = np.argmin(3 * shape_errors + stretches.sum(1) + VERTICAL_COST * vertical_distances)
        if stretches[best].max() < np.log(MAX_STRETCH):
            yield _add_border(region), transforms[best]


def _find_unoccluded(view: View, kind: int) -> list[Box]:
    """Returns the boxes of the elements of class `kind` that touch no hidden pixel."""
    elements = _split_components(view.labels == kind)
    return [find_mask_box(x) for x in elements if not (dilate_square(x, 1) & view.hidden).any()]


def _find_removals(
    view: View, output: np.ndarray, blended: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each element of the blend on the layout's wall, and the transform to plain wall."""
    wall = view.layout == classes.WALL
    for region in _split_components((blended > GHOSTING_FRACTION) & wall):
        area = _add_border(region) & (wall | (view.layout == classes.UNLABELLED))
        box = find_mask_box(area)
        color = np.median(output[dilate_square(area, MIN_BORDER) & ~region], 0)
        color_error = np.where(view.labels == classes.WALL, np.abs(view.image - color).mean(-1), 2)
        options = []
        # The wall between windows is often narrower than a window, and plain wall stretches well.
        for stretch_y, stretch_x in (1, 1), (1, 2), (2, 1), (2, 2), (1, 4), (4, 1), (4, 4):
            height, width = -(-box.shape[0] // stretch_y), -(-box.shape[1] // stretch_x)
            inside = compute_window_means(color_error, height, width)
            vertical_distances = np.abs(np.arange(len(inside)) - box.top)[:, None] / len(region)
            costs = inside + 0.1 * VERTICAL_COST * vertical_distances + 0.01 * np.log2(stretch_y * stretch_x)
            top, left = map(int, np.unravel_index(costs.argmin(), costs.shape))
            options.append((costs.min(), Box(top, left, top + height, left + width)))
        cost, source = min(options)
        if cost < 0.3:
            yield area, _map_box(box, source)


def _add_border(region: np.ndarray) -> np.ndarray:
    return dilate_square(region, max(MIN_BORDER, round(BORDER_FRACTION * min(find_mask_box(region).shape))))


def _remove_slivers(mask: np.ndarray) -> np.ndarray:
    """Returns the morphological opening of `mask` by MIN_WIDTH."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((MIN_WIDTH, MIN_WIDTH), np.uint8))


def _split_components(mask: np.ndarray) -> Iterator[np.ndarray]:
    count, ids = cv2.connectedComponents(_remove_slivers(mask))
    return (ids == index for index in range(1, count))


def _map_box(box: Box, source: Box) -> np.ndarray:
    return make_box_transform(box.shape, source) @ make_translation(-box.left, -box.top)


def _warp_frame(
    array: np.ndarray, transform: np.ndarray, interpolation: int = cv2.INTER_NEAREST
) -> np.ndarray:
    return warp(array, transform, make_full_box(array.shape), interpolation, 0)
