"""The Canny edge detector, as scikit-image defines it, in a form that `jit` can trace."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

TIE_TOLERANCE = 1e-5  # closer gradient magnitudes count as equal, so device rounding does not move an edge


def canny(grey: Array, hidden: Array | None = None, *, sigma: float, low: float, high: float) -> Array:
    """Detects edges without reading hidden pixels.

    Args:
        grey: (B, H, W, 1) greyscale images.
        hidden: (B, H, W, 1), nonzero on the pixels to ignore.
        sigma: standard deviation of the Gaussian blur, in pixels.
        low: lower hysteresis threshold on the Sobel gradient magnitude.
        high: upper hysteresis threshold.

    Returns:
        (B, H, W, 1) float32, 0 or 1. It is 0 on and next to hidden pixels, and on the image border.
    """
    visible = jnp.ones(grey.shape[:-1], bool) if hidden is None else hidden[..., 0] == 0
    blurred = _blur(jnp.where(visible, grey[..., 0], 0), sigma) / (_blur(visible, sigma) + 1e-12)
    taps = _get_neighbours(blurred)
    dy = taps[1, -1] + 2 * taps[1, 0] + taps[1, 1] - (taps[-1, -1] + 2 * taps[-1, 0] + taps[-1, 1])
    dx = taps[-1, 1] + 2 * taps[0, 1] + taps[1, 1] - (taps[-1, -1] + 2 * taps[0, -1] + taps[1, -1])
    magnitude = jnp.hypot(dy, dx)
    interior = jnp.pad(~_dilate(~visible)[:, 1:-1, 1:-1], ((0, 0), (1, 1), (1, 1)))
    maxima = _is_local_maximum(magnitude, dy, dx) & interior
    edges = _apply_hysteresis(maxima & (magnitude >= high), maxima & (magnitude >= low))
    return edges[..., None].astype(jnp.float32)


def _blur(x: Array, sigma: float) -> Array:
    """Applies an unnormalised, zero-padded Gaussian to (B, H, W), as two banded matrices."""

    def make_band_matrix(size: int) -> Array:
        offset = jnp.arange(size) - jnp.arange(size)[:, None]
        return jnp.exp(-0.5 * (offset / sigma) ** 2) * (abs(offset) <= int(4 * sigma + 0.5))

    rows, columns = make_band_matrix(x.shape[1]), make_band_matrix(x.shape[2])
    return jnp.einsum("ih,bhw,wj->bij", rows, x.astype(jnp.float32), columns, precision="highest")


def _get_neighbours(x: Array) -> dict[tuple[int, int], Array]:
    """Returns the 3 × 3 neighbourhood of each pixel by (row, column) offset, with edge padding."""
    _, height, width = x.shape
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1)), "edge")
    return {(i - 1, j - 1): padded[:, i : i + height, j : j + width] for i, j in np.ndindex(3, 3)}


def _dilate(mask: Array) -> Array:
    return functools.reduce(jnp.logical_or, _get_neighbours(mask).values())


def _is_local_maximum(magnitude: Array, dy: Array, dx: Array) -> Array:
    """Non-maximum suppression along the gradient, against linearly interpolated neighbours."""
    taps = _get_neighbours(magnitude)
    vertical, same_sign = abs(dy) > abs(dx), dy * dx >= 0
    ratio = jnp.minimum(abs(dy), abs(dx)) / jnp.maximum(jnp.maximum(abs(dy), abs(dx)), 1e-12)

    def interpolate_neighbour(step: int) -> Array:
        axial = jnp.where(vertical, taps[step, 0], taps[0, step])
        antidiagonal = jnp.where(vertical, taps[step, -step], taps[-step, step])
        return axial * (1 - ratio) + jnp.where(same_sign, taps[step, step], antidiagonal) * ratio

    # A step edge has the same magnitude on both sides. The upper or left pixel is kept.
    following, preceding = interpolate_neighbour(1), interpolate_neighbour(-1)
    return (magnitude >= following - TIE_TOLERANCE) & (magnitude > preceding + TIE_TOLERANCE)


def _apply_hysteresis(strong: Array, weak: Array) -> Array:
    """Returns the `weak` pixels that are 8-connected to a `strong` pixel."""

    def propagate(state: tuple[Array, Array]) -> tuple[Array, Array]:
        connected = _dilate(state[0]) & weak
        return connected, (connected != state[0]).any()

    return jax.lax.while_loop(lambda state: state[1], propagate, (strong, strong.any()))[0]
