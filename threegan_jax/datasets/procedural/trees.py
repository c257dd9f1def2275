"""Procedural trees from recursive binary branching, with or without leaves."""

import cv2
import numpy as np

from threegan_jax.datasets.procedural.grain import sample_noise

_GREENS = np.array([(84, 122, 48), (62, 104, 50), (108, 136, 52), (74, 110, 66), (122, 138, 56)])


def draw_tree(seed: int, height: int, width: int) -> np.ndarray:
    """Returns (height, width, 4) uint8 RGBA with the trunk at the bottom, leafless if `seed % 5 == 4`."""
    rng = np.random.default_rng([seed, 1])
    bare = seed % 5 == 4
    ends, thicknesses = _generate_branches(rng, depth=9 if bare else 7)
    canvas = np.zeros((2 * height, 2 * width, 4), np.uint8)  # 2× supersampling, for antialiasing
    low, high = ends.min((0, 1)), ends.max((0, 1))
    ends = ((ends - low) / (high - low) * (0.78, 0.9) + (0.11, 0.1)) * canvas.shape[1::-1]
    unit = 2 * min(height, width)
    bark = np.array((74, 60, 48)) * rng.uniform(0.7, 1.2)
    for (start, end), thickness in zip(ends.round().astype(int), thicknesses * unit, strict=True):
        highlight_offset = np.array((int(thickness / 5), 0))
        cv2.line(canvas, start, end, (*bark * 0.7, 255), max(1, round(thickness)))
        cv2.line(
            canvas,
            start - highlight_offset,
            end - highlight_offset,
            (*bark * 1.15, 255),
            max(1, round(thickness / 2.5)),
        )
    if not bare:
        _draw_leaves(rng, canvas, ends[thicknesses < 0.3 * thicknesses[0], 1], unit)
    downsampled: np.ndarray = cv2.resize(
        canvas.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA
    )
    downsampled[..., :3] *= 255 / np.maximum(downsampled[..., 3:], 1)
    return np.rint(downsampled).clip(0, 255).astype(np.uint8)


def _generate_branches(rng: np.random.Generator, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (N, 2, 2) branch endpoints as x and y, and thicknesses relative to the tree's width."""
    starts, angles, length, thickness = (
        np.zeros((1, 2)),
        rng.normal(0, 0.03, 1),
        1.0,
        rng.uniform(0.045, 0.065),
    )
    ends, thicknesses = [], []
    for level in range(depth + 1):
        lengths = length * rng.uniform(0.65, 1.25, (len(angles), 1))
        tips = starts + lengths * np.stack([np.sin(angles), -np.cos(angles)], 1)
        ends.append(np.stack([starts, tips], 1))
        thicknesses.append(np.full(len(tips), thickness))
        angle_offsets = np.tile((-1, 1), len(tips)) * rng.uniform(0.15, 0.7, 2 * len(tips))
        starts, angles = tips.repeat(2, 0), 0.88 * angles.repeat(2) + angle_offsets
        length, thickness = length * (0.8 if level else 0.55), thickness * 0.68
    return np.concatenate(ends), np.concatenate(thicknesses)


def _draw_leaves(rng: np.random.Generator, canvas: np.ndarray, twigs: np.ndarray, unit: int) -> None:
    """Draws leaf clusters around `twigs`, from the dark inside of the crown to its sunlit outside."""
    count = int(np.clip(12 * unit, 1500, 14000))
    crown_centre = np.array((0.5, 0.45)) * canvas.shape[1::-1]
    # Foreshortening: some twigs point at the camera.
    twigs = crown_centre + (twigs - crown_centre) * rng.random((len(twigs), 1)) ** 0.3
    offsets = rng.normal(0, 1, (count, 2)).clip(-2, 2)
    centres = twigs[rng.integers(len(twigs), size=count)] + offsets * 0.042 * unit
    x, y = np.clip(centres / canvas.shape[1::-1] * 63, 0, 63).astype(int).T
    light = np.linspace(0.4, 1.1, count) - 0.1 * offsets[:, 1] + rng.normal(0, 0.1, count)
    light *= 1.25 - (x + y) / 220 + 0.17 * sample_noise(rng, (64, 64), (9, 9))[y, x, 0]
    colours = rng.choice(_GREENS) * light.clip(0.2, 1.7)[:, None] * rng.normal(1, 0.06, (count, 3))
    vertex_angles = rng.uniform(0, np.pi, (count, 1)) + np.arange(4) * np.pi / 2
    radii = (1.3 * unit / count**0.5) * np.array((1, 0.55, 1, 0.55))[:, None]
    corners = (
        centres[:, None] + radii * np.stack([np.cos(vertex_angles), np.sin(vertex_angles)], -1)
    ).astype(np.int32)
    for leaf, colour in zip(corners, colours.tolist(), strict=True):
        cv2.fillConvexPoly(canvas, leaf, (*colour, 255))
