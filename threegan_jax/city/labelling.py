"""Labels the upright walls of a building at one metric scale, with small walls packed into shared tiles."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from threegan_jax import classes
from threegan_jax.city.charts import UprightWall
from threegan_jax.city.crowns import CrownEvidence, find_crowns
from threegan_jax.image_files.raster import resize_nearest
from threegan_jax.inference.masks.grids import resize
from threegan_jax.inference.segmentation import TILE, predict_probabilities
from threegan_jax.inference.snapshot import Model

PIXEL_SIZE = 0.1  # metres, at which the segmenter runs
MAX_UPSAMPLING = 3.0  # of a coarse texture
MAX_TREE_HEIGHT = 30.0  # metres above the bottom of a wall; nothing higher is labelled
TILE_STRIDE = 208
PADDING = 8  # pixels between the walls in a tile
MIN_CONTRAST = 0.25  # the narrowest range of values that is stretched to [0, 1]


class _Piece(NamedTuple):
    """A crop of one wall's view, and its position in a tile."""

    view_index: int
    source: tuple[slice, slice]
    target: tuple[slice, slice]


def label_walls(walls: Sequence[UprightWall], model: Model) -> list[np.ndarray]:
    """Returns (H, W) uint8 class ids for each of `walls`, unlabelled where it is transparent or too high."""
    return decide_labels(walls, predict_wall_probabilities(walls, model))


def predict_wall_probabilities(walls: Sequence[UprightWall], model: Model) -> list[np.ndarray]:
    """Returns (h, w, classes.COUNT) probabilities for the lowest `MAX_TREE_HEIGHT` of each of `walls`."""
    views = [_make_view(wall) for wall in walls]
    totals = [np.zeros((*hidden.shape, classes.COUNT), np.float32) for _, hidden in views]
    for pieces in _pack_tiles([hidden for _, hidden in views]):
        image, hidden = np.zeros((TILE, TILE, 3), np.uint8), np.ones((TILE, TILE), bool)
        for index, source, target in pieces:
            image[target], hidden[target] = views[index][0][source], views[index][1][source]
        tile = predict_probabilities(image, hidden, model)[..., : classes.COUNT]
        for index, source, target in pieces:
            ramps = (np.minimum(np.arange(n), np.arange(n)[::-1]) + 1 for n in tile[target].shape[:2])
            totals[index][source] += tile[target] * np.outer(*ramps)[..., None]
    return [total / np.maximum(total.sum(-1, keepdims=True), 1e-6) for total in totals]


def decide_labels(walls: Sequence[UprightWall], probabilities: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Returns (H, W) uint8 class ids for each of `walls`, from `predict_wall_probabilities`."""
    evidence = []
    for wall, wall_probabilities in zip(walls, probabilities, strict=True):
        rows = get_labelled_rows(wall)
        opaque = ~wall.transparent[rows]
        vegetation = resize(wall_probabilities[..., classes.VEGETATION], opaque.shape) * opaque
        evidence.append(CrownEvidence(wall.image[rows], opaque, vegetation, wall.pixel_size))
    results = []
    for wall, wall_probabilities, crowns in zip(walls, probabilities, find_crowns(evidence), strict=True):
        others = np.where(np.arange(classes.COUNT) == classes.VEGETATION, -1, wall_probabilities)
        ids = resize_nearest(others.argmax(-1).astype(np.uint8), crowns.shape)
        # The geometry rules out sky. OTHER would be removed, but on a wall it is mostly signs and neighbours.
        ids[ids == classes.SKY], ids[ids == classes.OTHER] = classes.WALL, classes.UNLABELLED
        ids[crowns] = classes.VEGETATION
        rows = get_labelled_rows(wall)
        results.append(np.full(wall.transparent.shape, classes.UNLABELLED, np.uint8))
        np.copyto(results[-1][rows], ids, where=~wall.transparent[rows])
    return results


def get_labelled_rows(wall: UprightWall) -> slice:
    """Returns the rows of `wall` that a tree can hide."""
    return slice(-math.ceil(MAX_TREE_HEIGHT / wall.pixel_size), None)


def _make_view(wall: UprightWall) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (h, w, 3) uint8 input of the segmenter, and its (h, w) hidden pixels.

    Each channel is stretched to the full range, which removes the haze and the blue cast of aerial images.
    """
    rows = get_labelled_rows(wall)
    opaque = ~wall.transparent[rows]
    scale = min(wall.pixel_size / PIXEL_SIZE, MAX_UPSAMPLING)
    shape = tuple(max(1, round(side * scale)) for side in opaque.shape)
    weights = resize(opaque.astype(np.float32), shape)
    image = resize(wall.image[rows], shape) / np.float32(np.iinfo(wall.image.dtype).max)
    image, hidden = image / np.maximum(weights, 0.5)[..., None], weights < 0.5
    if not hidden.all():
        low, high = np.percentile(image[~hidden], (0.5, 99.5), axis=0)
        shortfall = np.maximum(MIN_CONTRAST - (high - low), 0)
        image = (image - (low - shortfall / 2)) / (high - low + shortfall)
    return np.rint(image.clip(0, 1) * 255).astype(np.uint8), hidden


def _pack_tiles(hidden_masks: Sequence[np.ndarray]) -> Iterator[list[_Piece]]:
    """Yields the pieces of each tile. Large views are cut into overlapping crops; packing is by shelves."""
    crops = [
        (index, crop)
        for index, hidden in enumerate(hidden_masks)
        for crop in itertools.product(*map(_split_axis, hidden.shape))
        if not hidden[crop].all()
    ]
    pieces: list[_Piece] = []
    top = left = shelf_height = 0
    for index, (rows, columns) in sorted(crops, key=lambda crop: crop[1][0].start - crop[1][0].stop):
        height, width = rows.stop - rows.start, columns.stop - columns.start
        if left + width > TILE:
            top, left, shelf_height = top + shelf_height + PADDING, 0, 0
        if top + height > TILE:
            yield pieces
            pieces, top, left, shelf_height = [], 0, 0, 0
        pieces.append(_Piece(index, (rows, columns), (slice(top, top + height), slice(left, left + width))))
        left, shelf_height = left + width + PADDING, max(shelf_height, height)
    if pieces:
        yield pieces


def _split_axis(length: int) -> list[slice]:
    if length <= TILE:
        return [slice(0, length)]
    starts = np.linspace(0, length - TILE, math.ceil((length - TILE) / TILE_STRIDE) + 1).astype(int)
    return [slice(start, start + TILE) for start in starts.tolist()]
