"""Filters and shifts on the last two axes.

Channels come first, so the long axis is innermost. That is several times faster than HWC with 3 channels.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from threegan_jax.ops.backend import is_cpu

CELL = 4  # pixels per side of the cells in which copies are scored

type Sigma = float | tuple[float, float]  # isotropic, or (vertical, horizontal)


def pool(x: Array, size: int = CELL) -> Array:
    """Average-pools (..., H, W) `x` to (..., H / size, W / size)."""
    *batch_shape, height, width = x.shape
    rows = x.reshape(*batch_shape, height // size, size, width)
    shape = (*batch_shape, height // size, width // size, size)
    columns = jnp.reshape(sum(rows[..., i, :] for i in range(size)), shape)
    return jnp.asarray(sum(columns[..., i] for i in range(size))) / size**2


def _make_interpolation_matrix(n: int, size: int) -> np.ndarray:
    """Returns the (n, n × size) matrix of linear interpolation."""
    position = np.clip((np.arange(n * size) + 0.5) / size - 0.5, 0, n - 1)
    return np.maximum(1 - np.abs(position - np.arange(n)[:, None]), 0).astype(np.float32)


def upsample(x: Array, size: int = CELL) -> Array:
    """Upsamples (..., h, w) `x` bilinearly to (..., h × size, w × size)."""
    *batch_shape, height, width = x.shape
    x = jnp.matmul(x, _make_interpolation_matrix(width, size), precision="highest")
    # Rows are interpolated elementwise: a second matrix product would transpose the large result.
    x = jnp.concatenate([x[..., :1, :], x, x[..., -1:, :]], -2)
    coefficients = _make_interpolation_matrix(3, size)[:, size : 2 * size, None]
    rows = sum(coefficients[i] * x[..., i : i + height, None, :] for i in range(3))
    return jnp.reshape(rows, (*batch_shape, height * size, width * size))


def blur(x: Array, sigma: Sigma) -> Array:
    """Blurs (..., H, W) `x` with a zero-padded Gaussian of standard deviation `sigma`."""

    def make_matrix(n: int, sigma: float) -> Array:
        kernel = np.exp(-0.5 * np.square((np.arange(n)[:, None] - np.arange(n)) / sigma))
        return jnp.asarray(np.where(kernel > 1e-9, kernel, 0) / kernel[n // 2].sum(), x.dtype)  # no denormals

    sigmas = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    vertical, horizontal = (make_matrix(*pair) for pair in zip(x.shape[-2:], sigmas, strict=True))
    rows = jnp.matmul(x, horizontal, precision="highest")
    return jnp.matmul(jnp.broadcast_to(vertical, (*x.shape[:-1], len(vertical))), rows, precision="highest")


def interpolate_gaps(
    total: Array, weight: Array, fallback: Array | float, sigma: Sigma, fallback_weight: float = 0.03
) -> Array:
    """Interpolates `total / weight` by normalised convolution.

    Args:
        total: (..., H, W) values, premultiplied by `weight`.
        weight: (H, W), zero in the gaps.
        fallback: the result far from any weight; it broadcasts to `total`.
        sigma: the Gaussian's standard deviation.
        fallback_weight: the weight of `fallback` at every pixel.

    Returns:
        (..., H, W).
    """
    return (blur(total, sigma) + fallback_weight * fallback) / (blur(weight, sigma) + fallback_weight)


def map_batch[T](function: Callable[..., T], *arrays: Any) -> T:
    """Maps `function` over the leading axis of `arrays`, as `vmap` does.

    On the CPU it is a loop, because one element fits in the cache and the whole batch does not.
    """
    if is_cpu():
        return jax.lax.map(lambda example: function(*example), arrays)
    return jax.vmap(function)(*arrays)


def sum_copies(function: Callable[..., Array], *arrays: Array) -> Array:
    """Returns `map_batch(function, *arrays).sum(0)`. On the CPU it stores no intermediate result."""
    if is_cpu():
        start = jnp.zeros_like(function(*(x[0] for x in arrays)))
        return jax.lax.scan(lambda total, copy: (total + function(*copy), None), start, arrays)[0]
    return jax.vmap(function)(*arrays).sum(0)


def make_shift_fn(x: Array) -> Callable[[Array], Array]:
    """Returns a function that applies one (3,) transform to (..., H, W) `x`, as `shift` defines it."""
    *batch_shape, height, width = x.shape
    padding = [(0, 0)] * (1 + len(batch_shape)) + [(height, height), (width, width)]
    padded = jnp.pad(jnp.stack([x, x[..., ::-1]]), padding)

    def apply_transform(transform: Array) -> Array:
        start_indices: list[ArrayLike] = [
            (1 - transform[2]) // 2,
            *[0] * len(batch_shape),
            height + transform[0],
            width + transform[1],
        ]
        return jax.lax.dynamic_slice(padded, start_indices, (1, *x.shape))[0]

    return apply_transform


def shift(x: Array, transforms: Array) -> Array:
    """Applies K integer translations, with optional reflection, to `x`.

    Args:
        x: (..., H, W).
        transforms: (K, 3) rows of (row, column, sign). Output pixel (i, j) is pixel (i + row, j + column) of
            `x`, which is first mirrored left to right if sign is −1.

    Returns:
        (K, ..., H, W), zero where the source is outside `x`.
    """
    return map_batch(make_shift_fn(x), transforms)


def round_to_cells(transforms: Array) -> Array:
    """Converts the translations of (..., 3) `transforms` from pixels to cells."""
    return transforms.at[..., :2].set((transforms[..., :2] + CELL // 2) // CELL)
