"""Selects the copy that supplies the full-resolution detail of each part of the fill.

The networks blend many copies, which would cause ghosting at full resolution. Each pixel therefore gets one
copy, or none if all of them disagree with the networks' output.
"""

from collections import Counter
from dataclasses import dataclass, replace

import cv2
import numpy as np
from einops import rearrange

from threegan_jax import classes
from threegan_jax.inference.frames.canvas import View
from threegan_jax.inference.geometry import dilate_square, gaussian_blur, make_full_box, masked_blur, warp
from threegan_jax.inference.rendering.seams import optimise_seams
from threegan_jax.ops import filters
from threegan_jax.scene import Scene

# Lengths are in frame pixels, and errors are mean squared differences of values in [0, 1].
HIGH_PASS_SIGMA, WINDOW_SIGMA, FEATHER_SIGMA = 4.0, 3.0, 0.8
CROSSOVER_SIGMA = 2.5  # lower frequencies come from the networks, and higher ones from the copy
NOISE_FLOOR = 4e-4  # an error that is too small to be visible
AGREEMENT_WEIGHT = 1.0  # of the error against the output, relative to the networks' logits
SEAM_WEIGHT = 10.0  # logits per unit of difference between two copies at a seam
ELEMENT_SEAM_COST = 3.0  # the additional relative cost of a seam through a window, door or railing
MAX_COST = 20.0  # of a copy in a cell, in logits
COMPOSITION_COUNT = 12  # compositions of two transforms that are added to the candidates
ACCEPTED_ERROR, REJECTED_ERROR = 0.7, 1.1  # error / contrast: 0 for equal images, 1 for unrelated ones


@dataclass(frozen=True)
class Patch:
    """A region of the fill that is copied from visible pixels. Its arrays have the frame's shape."""

    transform: np.ndarray  # (3, 3), from a frame pixel to its source
    weight: np.ndarray
    correction: np.ndarray  # low-frequency difference between the output and the copy


def select_patches(view: View, output: np.ndarray, scene: Scene) -> list[Patch]:
    """Returns patches for the networks' (h, w, 3) `output`. Their weights sum to at most 1."""
    transforms, all_logits = _list_candidates(view, scene)
    frame = make_full_box(view.hole.shape)
    source_grey, grey = view.image.mean(-1), output.mean(-1)
    valid = np.array([warp(~view.hidden, transform, frame, cv2.INTER_NEAREST, 0) for transform in transforms])

    scores, reliabilities, residuals = [], [], []
    for transform, copy_valid, logits in zip(transforms, valid, all_logits, strict=True):
        copy = warp(source_grey, transform, frame, cv2.INTER_NEAREST, 0)
        residual, error, contrast = _compute_local_error(grey, copy, copy_valid)
        upsampled_logits = cv2.resize(logits, None, fx=filters.CELL, fy=filters.CELL)
        score = gaussian_blur(upsampled_logits - AGREEMENT_WEIGHT * np.log(error + NOISE_FLOOR), WINDOW_SIGMA)
        # A copy is penalised near the boundary of its valid region.
        scores.append(
            np.where(copy_valid, score + 4 * np.log(gaussian_blur(copy_valid, 1.5) + 1e-6), -np.inf)
        )
        relative_error = error / (contrast + NOISE_FLOOR)
        reliabilities.append(
            np.clip((REJECTED_ERROR - relative_error) / (REJECTED_ERROR - ACCEPTED_ERROR), 0, 1)
        )
        residuals.append(residual * copy_valid)
    region = dilate_square(view.hole, 4) & valid.any(0)
    is_element = np.asarray(scene.labels)[0][..., [classes.WINDOW, classes.DOOR, classes.RAILING]].sum(-1)
    selection = _select_sources(
        np.array(scores), np.array(residuals), region * (1 + ELEMENT_SEAM_COST * is_element)
    )

    used = np.unique(selection[selection >= 0])
    weights = [
        gaussian_blur(selection == k, FEATHER_SIGMA) * gaussian_blur(valid[k], FEATHER_SIGMA) ** 2
        for k in used
    ]
    total = np.maximum(sum(weights), 0.5)
    # Near scale 1 the networks' output already has most frequencies.
    crossover = np.interp(view.frame.scale, [1, 2], [0.3, CROSSOVER_SIGMA])
    return [
        Patch(
            transforms[k],
            weight / total * reliabilities[k],
            masked_blur(
                output - warp(view.image, transforms[k], frame, cv2.INTER_NEAREST, 0), valid[k], crossover
            ),
        )
        for k, weight in zip(used, weights, strict=True)
    ]


def _select_sources(scores: np.ndarray, residuals: np.ndarray, seam_weights: np.ndarray) -> np.ndarray:
    """Selects a copy for each pixel, trading its score against the visibility of the seams.

    Args:
        scores: (K, h, w), −inf where a copy is not valid.
        residuals: (K, h, w) high-passed difference between each copy and the networks' output.
        seam_weights: (h, w) relative cost of a seam, and 0 on pixels that need no copy.

    Returns:
        (h, w) copy indices, and −1 where `seam_weights` is 0.
    """
    best = scores.argmax(0)
    candidates = np.unique(best[seam_weights > 0])
    if not len(candidates):
        return np.full(best.shape, -1)
    scores = scores[candidates]
    costs = np.minimum(scores.max(0).clip(-1e3) - scores, MAX_COST).clip(0)

    def split_cells(x: np.ndarray) -> np.ndarray:
        return rearrange(x, "... (h i) (w j) -> ... h w (i j)", i=filters.CELL, j=filters.CELL)

    cells = optimise_seams(
        split_cells(costs * (seam_weights > 0)).mean(-1),
        split_cells(residuals[candidates]),
        SEAM_WEIGHT * split_cells(seam_weights).mean(-1),
    )
    # Where a cell's copy is invalid on some pixels, the copy of a neighbouring cell takes them.
    for index, score in enumerate(scores):
        selected = cv2.resize((cells == index).astype(np.float32), None, fx=filters.CELL, fy=filters.CELL)
        score += 4 * MAX_COST * selected
    return np.where(seam_weights > 0, candidates[scores.argmax(0)], -1)


def _list_candidates(view: View, scene: Scene) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns the copies' matrices and logits, plus compositions where the best copy's source is hidden."""
    assert scene.prior is not None
    transforms = [
        make_copy_matrix(row, view.frame.shape[1]) for row in np.asarray(scene.prior.copies.transforms)[0]
    ]
    all_logits, visible_fraction = (
        np.asarray(scene.prior.logits)[0, 1],
        np.asarray(scene.prior.copies.visible_fraction)[0],
    )
    all_logits = np.maximum(all_logits - all_logits.max(0), -12)
    best, best_visible = all_logits.argmax(0), np.where(visible_fraction > 0.5, all_logits, -np.inf).argmax(0)
    hole = view.hole[:: filters.CELL, :: filters.CELL]
    pairs: Counter[tuple[int, int]] = Counter()
    for row, column in np.argwhere(hole & (np.take_along_axis(visible_fraction, best[None], 0)[0] < 0.5)):
        first = best[row, column]
        x, y, _ = (
            transforms[first] @ (filters.CELL * (column + 0.5), filters.CELL * (row + 0.5), 1) // filters.CELL
        )
        if 0 <= y < hole.shape[0] and 0 <= x < hole.shape[1]:
            pairs[first, best_visible[int(y), int(x)]] += 1
    compositions = [pair for pair, _ in pairs.most_common(COMPOSITION_COUNT)]
    return (
        transforms + [transforms[second] @ transforms[first] for first, second in compositions],
        all_logits[[*range(len(transforms)), *(first for first, _ in compositions)]],
    )


def overlay_patches(patches: list[Patch], overlay: list[Patch]) -> list[Patch]:
    """Returns both lists, with the weights of `patches` scaled by what `overlay` leaves uncovered."""
    remaining = np.maximum(1 - sum(patch.weight for patch in overlay), 0, dtype=np.float32)
    return [replace(patch, weight=patch.weight * remaining) for patch in patches] + overlay


def _compute_local_error(
    output: np.ndarray, copy: np.ndarray, copy_valid: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Returns the difference of two high-passed grey images, its local mean square and their variance."""
    pair = np.dstack([output, copy])
    output_detail, copy_detail = np.moveaxis(pair - masked_blur(pair, copy_valid, HIGH_PASS_SIGMA), -1, 0)
    squares = np.dstack(
        [np.square(output_detail - copy_detail), np.square(output_detail) + np.square(copy_detail)]
    )
    error, contrast = np.moveaxis(masked_blur(squares, copy_valid, WINDOW_SIGMA), -1, 0)
    return copy_detail - output_detail, error, contrast


def make_copy_matrix(transform: np.ndarray, width: int) -> np.ndarray:
    """Converts one row of `Copies.transforms` to a (3, 3) matrix, for a frame of `width`."""
    row, column, sign = transform
    return np.array([[sign, 0, column if sign > 0 else width - 1 - column], [0, 1, row], [0, 0, 1.0]])
