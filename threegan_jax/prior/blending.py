"""The repeat prior: fills a hole with a blend of translated and reflected copies of the visible pixels.

It has no trained weights. The functions take one channels-first image, whose height H and width W are
multiples of 8. A cell is CELL × CELL pixels, h = H / CELL and w = W / CELL, and K is the number of copies.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from threegan_jax.ops.filters import (
    blur,
    interpolate_gaps,
    make_shift_fn,
    map_batch,
    pool,
    sum_copies,
    upsample,
)
from threegan_jax.prior.matching import find_transforms

# A copy's logit per unit of each channel of `Copies.errors`, fitted to the squared error on validation data.
ERROR_COEFFICIENTS = (0.5, 1.1, -0.7, -0.5, -0.6, -1.7)


class Copies(struct.PyTreeNode):
    """K transformed copies of an image, and how well each matches it per cell.

    Where a copy's source is hidden, it holds a first-pass fill. That composes two transforms, and so covers
    pixels that no single transform does.
    """

    transforms: Array  # (K, 3) int32, as `filters.shift` takes them
    scores: Array  # (K,) matching scores in [0, 1]
    detail: Array  # (K, 3, H, W); the pixels minus the upsampled `colors`, and zero where not valid
    valid: Array  # (K, H, W); 1 where the source pixel exists
    colors: Array  # (K, 3, h, w); the mean of each cell's valid pixels
    offset: Array  # (K, 3, h, w); the color offset that fits the copy to the visible pixels nearby
    # (K, 6, h, w); the log squared error against the visible pixels: within about 96, 32 and 12 pixels,
    # along the column, along the row, and within 4 pixels
    errors: Array
    overlap: Array  # (K, h, w); the fraction of the cell on which that error was measured
    valid_fraction: Array  # (K, h, w); the fraction of the cell that is valid
    visible_fraction: Array  # (K, h, w); the fraction of the cell whose source is visible
    base_color: Array  # (3, h, w); the low-pass image, interpolated over the hidden pixels


def find_copies(image: Array, hidden: Array, hole: Array) -> Copies:
    """Finds the copies of `image` that best match it around `hole`.

    Args:
        image: (3, H, W) in [0, 1].
        hidden: (H, W), 1 on the pixels that must not be read.
        hole: (H, W), 1 on the hidden pixels to fill.

    Returns:
        The copies of the image after a first-pass fill.
    """
    visible = 1 - hidden
    image = image * visible
    coarse_color = interpolate_gaps(pool(image), pool(visible), 0.5, 32)
    base_color = interpolate_gaps(pool(image), pool(visible), coarse_color, 5)
    detail = (image - upsample(base_color)) * visible
    error_scale = 2 * jnp.square(detail).sum() / (3 * visible.sum() + 1) + 1e-4
    transforms, scores = find_transforms(detail.mean(0), hidden, hole)

    def make_copies(source: Array, source_valid: Array, visible_fraction: Array | None) -> Copies:
        shift_source, shift_valid = make_shift_fn(source), make_shift_fn(source_valid)

        def make_copy(transform: Array) -> tuple[Array, ...]:
            pixels, valid = shift_source(transform), shift_valid(transform)
            valid_fraction, sums = pool(valid), pool(pixels)
            colors = (sums + 0.01 * blur(sums, 1)) / (valid_fraction + 0.01 * blur(valid_fraction, 1) + 1e-9)
            detail = (pixels - upsample(colors)) * valid
            return (
                detail,
                valid,
                colors,
                valid_fraction,
                *_fit_copy(image, visible, error_scale, pixels, valid),
            )

        detail, valid, colors, valid_fraction, offset, errors, overlap = map_batch(make_copy, transforms)
        return Copies(
            transforms=transforms,
            scores=scores,
            detail=detail,
            valid=valid,
            colors=colors,
            offset=offset,
            errors=errors,
            overlap=overlap,
            valid_fraction=valid_fraction,
            visible_fraction=valid_fraction if visible_fraction is None else visible_fraction,
            base_color=base_color,
        )

    first_pass = make_copies(image, visible, None)
    logits = compute_prior_logits(first_pass)
    first_fill, _ = blend_copies(first_pass, logits, compute_blend_weights(first_pass, logits))
    filled = jnp.where(hidden > 0, first_fill, image)
    return make_copies(filled, jnp.ones_like(visible), first_pass.visible_fraction)


def _fit_copy(
    image: Array, visible: Array, error_scale: Array, pixels: Array, valid: Array
) -> tuple[Array, ...]:
    """Returns the `offset`, `errors` and `overlap` of the copy that has `pixels` where `valid`."""
    comparable = valid * visible
    difference = (image - pixels) * comparable
    squares = pool(jnp.asarray(sum(jnp.square(plane) for plane in difference)) / 3)
    bias, overlap = pool(difference), pool(comparable)

    offset = interpolate_gaps(bias, overlap, interpolate_gaps(bias, overlap, 0.0, 16, 0.1), 5, 0.1)
    error = jnp.maximum(squares + (overlap * jnp.square(offset) - 2 * bias * offset).mean(0), 0) / error_scale
    # The residual is correlated along columns, along rows and over short distances, so it is extrapolated.
    residual = bias - overlap * offset
    for gain, sigma in (0.55, (12, 0.6)), (0.45, (0.6, 12)), (1.2, (1.5, 1.5)):
        offset += gain * interpolate_gaps(residual, overlap, 0.0, sigma, 0.1)

    def average_error(fallback: Array | float, sigma_y: float, sigma_x: float) -> Array:
        return interpolate_gaps(error, overlap, fallback, (sigma_y, sigma_x))

    coarse = average_error(1.0, 24, 24)
    medium = average_error(coarse, 8, 8)
    fine, finest = average_error(medium, 3, 3), average_error(medium, 1, 1)
    errors = coarse, medium, fine, average_error(coarse, 24, 1), average_error(coarse, 1, 24), finest
    return offset, jnp.log(jnp.stack(errors) + 0.01), overlap


def compute_prior_logits(copies: Copies) -> Array:
    """Returns (2, K, h, w) logits, for color and for detail, that favour the locally matching `copies`."""
    # A source in the same storey is more similar than one in another storey.
    horizontal = (jnp.abs(copies.transforms[:, 0]) < 4)[:, None, None]
    visibility = blur(copies.visible_fraction, 2)
    color_logits = horizontal + 0.5 * jnp.log(blur(copies.valid_fraction, 2) + 0.01) + 0.8 * visibility
    color_logits += sum(weight * copies.errors[:, i] for i, weight in enumerate(ERROR_COEFFICIENTS))
    # Averaging blurs detail, so its logits have a lower temperature and are smoother across cells.
    smoothed = blur(color_logits, 1) / blur(jnp.ones(color_logits.shape[1:]), 1)
    return jnp.stack([color_logits, 3 * smoothed + 2 * jnp.log(visibility + 0.05) - copies.errors[:, 0]])


def _exponentiate(logits: Array, axis: int = 0) -> Array:
    return jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis, keepdims=True))) + 1e-6


def compute_blend_weights(copies: Copies, logits: Array) -> Array:
    """Returns (K, H, W) detail weights from (2, K, h, w) `logits`. They sum to 1 where any copy is valid."""
    weights = upsample(_exponentiate(logits[1])) * copies.valid
    return weights * (1 / (sum_copies(jnp.asarray, weights) + 1e-7))


def blend_copies(copies: Copies, logits: Array, weights: Array) -> tuple[Array, Array]:
    """Blends detail from the few best copies, for sharpness, and color from many, for a low error.

    Args:
        copies: the result of `find_copies`.
        logits: (2, K, h, w), for color and for detail.
        weights: (K, H, W), from `compute_blend_weights`.

    Returns:
        The (3, H, W) blend, which is `copies.base_color` where no copy is valid, and the (3, H, W) change in
        its color if the detail logits selected the color too.
    """
    validity = copies.valid_fraction + 1e-3 * blur(copies.valid_fraction, 1)
    cell_weights = (_exponentiate(logits, 1) * validity).swapaxes(0, 1)[:, :, None]
    total = sum_copies(jnp.multiply, cell_weights, copies.colors + copies.offset - copies.base_color)
    soft_color, sharp_color = total / (sum_copies(jnp.asarray, cell_weights) + 1e-9)
    detail = sum_copies(jnp.multiply, weights, copies.detail)
    return upsample(copies.base_color + soft_color) + detail, upsample(sharp_color - soft_color)


def compute_blend_quality(copies: Copies, logits: Array) -> Array:
    """Computes features that indicate how reliable a blend is.

    Args:
        copies: the result of `find_copies`.
        logits: (2, K, h, w), for color and for detail.

    Returns:
        (3, H, W): the standard deviation of the blended colors, the concentration of the detail weights on
        one visible copy, and the weighted matching error.
    """
    color_weights, detail_weights = jax.nn.softmax(logits + jnp.log(copies.valid_fraction + 1e-6), 1)
    green = copies.colors[:, 1] + copies.offset[:, 1]  # approximates luminance
    variance = (color_weights * jnp.square(green - (color_weights * green).sum(0))).sum(0)
    concentration = (detail_weights * detail_weights * copies.visible_fraction).sum(0)
    error = (detail_weights * copies.errors[:, 1]).sum(0)
    return upsample(jnp.stack([8 * jnp.sqrt(variance + 1e-5), concentration, error / 2]))
