"""Grain synthesis, for the parts of a fill that no copy covers."""

import numpy as np
from einops import rearrange

from threegan_jax.inference.frames.canvas import Canvas, View
from threegan_jax.inference.geometry import Box, dilate_square, masked_blur, transform_points

BLOCK_SIZE, BLOCK_COUNT = 16, 24  # the side of a block in pixels, and of the texture in blocks
CANDIDATE_COUNT = 300


def sample_grain(canvas: Canvas, view: View) -> np.ndarray:
    """Returns a tileable (N, N, 3) float32 texture: the high frequencies of flat wall near the hole.

    Each frame pixel has a fixed random key, so a local change of the mask replaces few blocks.
    """
    rng = np.random.default_rng(0)
    context = dilate_square(view.hole, 24) & ~view.hidden
    keys = rng.random(context.shape)[context]
    candidates = np.argsort(keys)[-CANDIDATE_COUNT:]
    centres = transform_points(view.frame.matrix, np.argwhere(context)[candidates, ::-1]).astype(int)
    sigma = min(view.frame.scale / 2, 4)
    blocks = {}
    for key, (x, y) in zip(keys[candidates], centres - BLOCK_SIZE // 2, strict=True):
        block = Box(y, x, y + BLOCK_SIZE, x + BLOCK_SIZE)
        box = block.expand(round(2 * sigma)).clip(canvas.visible.shape)
        if canvas.visible[block.clip(canvas.visible.shape).slices].sum() == BLOCK_SIZE**2:
            pixels = canvas.image[box.slices]
            detail = pixels - masked_blur(pixels, canvas.visible[box.slices], sigma)
            blocks[key] = detail[block.relative_to(box).slices]
    if not blocks:
        return np.zeros((1, 1, 3), np.float32)
    flat_keys = sorted(blocks, key=lambda key: blocks[key].var())[: len(blocks) // 2 + 1]
    flat_blocks = np.array([blocks[key] for key in flat_keys])
    # Equalising the variances and clipping outliers hides the boundaries between blocks.
    deviations = flat_blocks.std((1, 2, 3), keepdims=True) + 1e-6
    flat_blocks = np.clip(flat_blocks / deviations, -2.5, 2.5) * np.median(deviations)
    # Rendezvous hashing: each position takes the block with the highest hash of both.
    hashes = rng.uniform(1e6, 1e7, (BLOCK_COUNT, BLOCK_COUNT, 1)) * flat_keys % 1
    mosaic = flat_blocks[hashes.argmax(-1)] * rng.choice([-1, 1], (BLOCK_COUNT, BLOCK_COUNT, 1, 1, 1))
    return rearrange(mosaic, "h w i j c -> (h i) (w j) c").astype(np.float32)
