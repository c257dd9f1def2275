"""Masked FFT correlation: finds the translations and reflections under which a wall repeats."""

import jax
import jax.numpy as jnp
from jax import Array

from threegan_jax.ops.filters import blur, pool, upsample

SHIFT_COUNT, MIRROR_COUNT = 24, 8


def find_transforms(detail: Array, hidden: Array, hole: Array) -> tuple[Array, Array]:
    """Finds the transforms that best match the pixels around `hole` and move visible pixels into it.

    Args:
        detail: (H, W) high-pass greyscale image, zero on hidden pixels.
        hidden: (H, W), 1 on the pixels that must not be read.
        hole: (H, W), 1 on the hidden pixels to fill.

    Returns:
        (K, 3) transforms as `filters.shift` takes them, and their (K,) scores in [0, 1]. The first
        SHIFT_COUNT are translations and the other MIRROR_COUNT reflections, each in descending order.
    """
    shifted, mirrored = _score_transforms(detail, hidden, hole)
    peaks = _find_peaks(shifted, SHIFT_COUNT, 1), _find_peaks(mirrored, MIRROR_COUNT, -1)
    transforms, scores = zip(*peaks, strict=True)
    return jnp.concatenate(transforms), jnp.concatenate(scores)


def _score_transforms(detail: Array, hidden: Array, hole: Array) -> Array:
    """Returns (2, 2H, 2W) scores of each shift of the image and of its reflection. Zero shift is (H, W)."""
    height, width = hidden.shape
    padded_shape = 2 * height, 2 * width
    visible = 1 - hidden
    context = visible * (upsample(blur(pool(hole), 3)) + 0.01)
    energy = jnp.square(detail)
    # One forward and one inverse FFT: independent FFTs can deadlock XLA's CPU thread pool.
    planes = jnp.stack([context * detail, context * energy, context, hole, detail, energy, visible])
    spectra = jnp.fft.rfft2(planes, padded_shape)
    target, source = jnp.conj(spectra[:4]), jnp.stack([spectra[4:], _mirror_spectra(spectra[4:], width)])
    products = jnp.stack(
        [
            target[0] * source[:, 0],
            target[1] * source[:, 2] + target[2] * source[:, 1],
            target[3] * source[:, 2],
        ]
    )
    correlation, power, coverage = jnp.fft.fftshift(jnp.fft.irfft2(products, padded_shape), (2, 3))
    similarity = jnp.maximum(2 * correlation / (power + 0.1 * planes[1].sum() + 1e-3), 0)
    return similarity * jnp.maximum(coverage / (hole.sum() + 1), 0) ** 0.35


def _mirror_spectra(spectra: Array, width: int) -> Array:
    """Returns the spectra of the left-right reflections of real planes that were padded to 2 × `width`."""
    phase = jnp.arange(width + 1) * (width - 1) % (2 * width) / (2 * width)
    return jnp.conj(jnp.roll(spectra[..., ::-1, :], 1, -2)) * jnp.exp(-2j * jnp.pi * phase)


def _find_peaks(scores: Array, count: int, sign: int) -> tuple[Array, Array]:
    """Returns the transforms and scores of the `count` highest local maxima, at most one per 8 × 8 tile."""
    height, width = scores.shape
    local_max = scores
    for window in (5, 1), (1, 5):
        local_max = jax.lax.reduce_window(local_max, -jnp.inf, jax.lax.max, window, (1, 1), "SAME")
    tiles = jnp.where(scores == local_max, scores, 0).reshape(height // 8, 8, width // 8, 8)
    top_scores, tile_index = jax.lax.top_k(tiles.max(1).max(-1).ravel(), count)
    tile_row, tile_column = jnp.divmod(tile_index, width // 8)
    row, column = jnp.divmod(tiles[tile_row, :, tile_column].reshape(-1, 64).argmax(-1), 8)
    shifts = [tile_row * 8 + row - height // 2, tile_column * 8 + column - width // 2]
    return jnp.stack([*shifts, jnp.full_like(row, sign)], -1), top_scores
