"""Procedural façades with exact labels, and procedural trees: data that needs no download."""

from dataclasses import dataclass

import cv2
import numpy as np

from threegan_jax.classes import VEGETATION
from threegan_jax.datasets.procedural.facades import draw_facade
from threegan_jax.datasets.procedural.trees import draw_tree
from threegan_jax.datasets.samples import PROCEDURAL, Sample

__all__ = [
    "OccludedFacade",
    "draw_facade",
    "draw_tree",
    "get_sample_name",
    "make_occluded_facade",
    "make_sample",
    "make_tree_outline",
]


@dataclass(frozen=True)
class OccludedFacade:
    photo: np.ndarray  # (H, W, 3) uint8, with the tree
    mask: np.ndarray  # (H, W) bool: every pixel that the tree covers, even partly
    labels: np.ndarray  # (H, W) uint8, of the photo
    truth: np.ndarray  # the façade behind the tree
    truth_labels: np.ndarray


def make_occluded_facade(seed: int, height: int, width: int) -> OccludedFacade:
    """Returns `draw_facade(seed, height, width)` with a tree in front."""
    rng = np.random.default_rng([seed, 2])
    truth, truth_labels = draw_facade(seed, height, width)
    tree_height = round(height * rng.uniform(0.65, 0.85))
    tree_width = round(min(0.65 * width, tree_height * rng.uniform(0.65, 0.85)))
    left = round((width - tree_width) * rng.uniform(0.15, 0.85))
    layer = np.zeros((height, width, 4), np.uint8)
    layer[height - tree_height :, left : left + tree_width] = draw_tree(seed, tree_height, tree_width)
    alpha = layer[..., 3:] / np.float32(255)
    photo = np.rint(layer[..., :3] * alpha + truth * (1 - alpha)).astype(np.uint8)
    mask = layer[..., 3] > 0
    return OccludedFacade(
        photo, mask, np.where(mask, np.uint8(VEGETATION), truth_labels), truth, truth_labels
    )


def get_sample_name(seed: int) -> str:
    return f"procedural_{seed:04}"


def make_sample(seed: int, side: int) -> Sample:
    """Returns a training photo with a short side of `side`. One in four has a tree."""
    height, width = [(side, side), (side, side * 4 // 3), (side * 5 // 4, side)][seed % 3]
    if seed % 4:
        return Sample(get_sample_name(seed), PROCEDURAL, *draw_facade(seed, height, width))
    occluded = make_occluded_facade(seed, height, width)
    return Sample(get_sample_name(seed), PROCEDURAL, occluded.photo, occluded.labels)


def make_tree_outline(seed: int) -> np.ndarray:
    """Returns a padded tree silhouette, morphologically closed to resemble a traced polygon."""
    silhouette = np.pad(draw_tree(seed, 176, 144)[..., 3], ((16, 0), (56, 56)))
    return cv2.morphologyEx(silhouette, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)) > 64
