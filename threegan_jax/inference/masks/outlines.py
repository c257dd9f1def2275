"""Converts the objects of the coarse grid to masks at the working resolution."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from threegan_jax import classes
from threegan_jax.image_files.raster import resize_nearest
from threegan_jax.inference.geometry import dilate_square
from threegan_jax.inference.masks import grids
from threegan_jax.inference.masks.instances import OCCLUDERS, Instances
from threegan_jax.inference.masks.leaves import find_stray_leaves
from threegan_jax.inference.masks.shadows import find_tree_shadows
from threegan_jax.inference.masks.trunks import find_trunks

UNUSABLE_PROBABILITY = 0.3  # an occluder this probable stays in the photo, but is not copied
LABEL_PRIOR = 0.05  # the probability of vegetation near a crown in given labels
UNSELECTED_WEIGHT = 0.1  # the probability that a crown which was not selected occludes the building
HALVING_AREA = 0.02  # the confidence halves for each such fraction of the photo that is probably missed


@dataclass(frozen=True, eq=False)
class Outlines:
    """Dilated boolean masks at the working resolution.

    Attributes:
        selected: The objects to remove.
        unselected: The objects that stay.
        unusable: All objects, uncertain occluders, and the shadows of trees.
    """

    selected: np.ndarray
    unselected: np.ndarray
    unusable: np.ndarray


def trace_outlines(
    image: np.ndarray,
    ids: np.ndarray,
    probabilities: np.ndarray | None,
    instances: Instances,
    radius: float,
) -> Outlines:
    """Adds stray leaves and trunks to the objects, and dilates them.

    Args:
        image: (H, W, 3) uint8 or uint16.
        ids: (H, W) extended ids, UNLABELLED where `image` is hidden.
        probabilities: (h, w, C) from the segmenter, or None if the labels are given.
        instances: The same photo on the coarse grid.
        radius: The dilation, in pixels of `image`.
    """
    grid_image, grid_ids, grid = instances.image, instances.extended_ids, instances.extended_ids.shape
    vegetation, visible = ids == classes.VEGETATION, ids != classes.UNLABELLED
    uncertain = np.zeros(grid, bool)
    prior = np.full(grid, LABEL_PRIOR, np.float32)
    if probabilities is not None:
        prior = np.ascontiguousarray(probabilities[..., classes.VEGETATION])
        channels = [channel for channel in OCCLUDERS if channel < probabilities.shape[-1]]
        uncertain = grids.resize(probabilities[..., channels].max(-1), grid) > UNUSABLE_PROBABILITY
        uncertain &= grid_ids <= classes.OTHER
    trees = vegetation | find_stray_leaves(image, vegetation, visible, prior)
    if probabilities is not None:
        grid_probability = grids.resize(probabilities[..., classes.VEGETATION], grid)
        trunks = find_trunks(grid_image, grid_ids == classes.VEGETATION, grid_probability)
        trees |= grids.resize_mask(trunks, ids.shape) & visible

    selected = grids.mark_ids(ids, instances.targets - {classes.VEGETATION})
    if classes.VEGETATION in instances.targets and vegetation.any():
        crown_ids = grids.propagate_ids(instances.ids * (grid_ids == classes.VEGETATION))
        selected |= trees & grids.resize_mask(instances.selected[crown_ids], ids.shape)
    unselected = (trees | grids.mark_ids(ids, OCCLUDERS)) & ~selected
    selected, unselected = (grids.dilate_disk(mask, radius) for mask in (selected, unselected))
    uncertain |= dilate_square(find_tree_shadows(grid_image, grid_ids), 2)
    return Outlines(selected, unselected, selected | unselected | grids.resize_mask(uncertain, ids.shape))


def estimate_confidence(probabilities: np.ndarray, ids: np.ndarray, targets: Collection[int]) -> float:
    """Returns 0.5^(a / HALVING_AREA), where a is the expected area of occluders if nothing is selected.

    Args:
        probabilities: (h, w, C) from the segmenter.
        ids: (H, W) extended ids.
        targets: The extended ids to remove.
    """
    ids = resize_nearest(ids, probabilities.shape[:2])
    visible = ids != classes.UNLABELLED
    channels = [channel for channel in targets if channel < probabilities.shape[-1]]
    missed = np.where(np.isin(ids, channels), UNSELECTED_WEIGHT, probabilities[..., channels].sum(-1))[
        visible
    ]
    return float(0.5 ** (missed.sum() / max(np.count_nonzero(visible), 1) / HALVING_AREA))
