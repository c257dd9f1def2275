"""Photometric augmentation of the segmenter's training crops. Each function takes one example.

Images are (H, W, 3) float32 in [0, 1], and labels are (H, W) class ids. No function moves a pixel, so the
labels stay valid.
"""

import jax
import jax.numpy as jnp
from jax import Array

from threegan_jax import classes
from threegan_jax.scene import one_hot
from threegan_jax.stages.metrics import LUMA_WEIGHTS

PAINT_PROBABILITY, DESATURATION_PROBABILITY = 0.25, 0.1
SHADOW_PROBABILITY, DUSK_PROBABILITY, AERIAL_PROBABILITY = 0.25, 0.12, 0.3
LEAF_GREEN, SHUTTER_GREEN = (0.8, 1.2, 0.4), (0.4, 1.2, 0.9)  # RGB gains on the luminance
SKYLIGHT_LOG_GAIN = (-0.22, -0.02, 0.25)  # the blue cast of shade, dusk and haze
LAMP_COLOR = (1.0, 0.8, 0.45)
MAX_DOWNSCALE = 5.0


def recolor(key: Array, image: Array, labels: Array) -> Array:
    """Paints random building classes green, or desaturates `image`, so that color alone predicts no tree."""
    uniform_key, class_key, paint_key, noise_key = jax.random.split(key, 4)
    paint_draw, desaturation_draw, hue, opacity, lightness, contrast = jax.random.uniform(uniform_key, (6,))
    luminance = _compute_luminance(image)
    green = hue * jnp.array(LEAF_GREEN) + (1 - hue) * jnp.array(SHUTTER_GREEN)
    paint = luminance * green * (0.5 + 0.45 * lightness) * jnp.exp(0.1 * jax.random.normal(paint_key, (3,)))
    painted_classes = jax.random.bernoulli(class_key, 0.5, (classes.COUNT,)) & (
        jnp.arange(classes.COUNT) <= max(classes.BUILDING)
    )
    painted = (one_hot(labels) * painted_classes).sum(-1, keepdims=True) * (paint_draw < PAINT_PROBABILITY)
    image += painted * (0.3 + 0.7 * opacity) * (paint - image)
    desaturated = luminance + (image - luminance) * 0.5 * desaturation_draw / DESATURATION_PROBABILITY
    image = jnp.where(desaturation_draw < DESATURATION_PROBABILITY, desaturated, image)
    image = image.mean() + (image - image.mean()) * (0.7 + 0.55 * contrast)
    return jnp.clip(image + 0.02 * hue**3 * jax.random.normal(noise_key, image.shape), 0, 1)


def degrade(key: Array, image: Array, labels: Array) -> Array:
    """Applies railing shadows, dusk and aerial imaging to `image`, each with its own probability."""
    uniform_key, noise_key = jax.random.split(key)
    draws, shadow, dusk, aerial = jnp.split(jax.random.uniform(uniform_key, (27,)), [3, 13, 18])
    noise = jax.random.normal(noise_key, image.shape)
    image = jnp.where(draws[0] < SHADOW_PROBABILITY, add_railing_shadow(shadow, image, labels), image)
    image = jnp.where(draws[1] < DUSK_PROBABILITY, simulate_dusk(dusk, noise, image, labels), image)
    return jnp.where(draws[2] < AERIAL_PROBABILITY, simulate_aerial(aerial, noise, image), image)


def add_railing_shadow(uniforms: Array, image: Array, labels: Array) -> Array:
    """Darkens thin bars and scrollwork in slanted bands on the building, given 10 `uniforms` in [0, 1)."""
    slope, shear, period, duty, spacing, band_height, phase, curl, strength, extent = uniforms
    rows, columns = jnp.indices(labels.shape, jnp.float32)
    period = 4 + 12 * period**2
    spacing = 50 + 130 * spacing
    band_height = spacing * (0.15 + 0.35 * band_height)
    along = columns + 2.4 * (shear - 0.5) * rows
    across = (rows + 6 * (slope - 0.5) ** 3 * columns + phase * spacing) % spacing
    curl = jnp.maximum(2 * curl - 1, 0) * jnp.sin(2.5 * across / period) * jnp.cos(jnp.pi * along / period)
    bar_distance = period * jnp.abs((along / period + curl) % 1 - 0.5)
    bars = jnp.clip(period * (0.08 + 0.17 * duty) + 0.5 - bar_distance, 0, 1)
    rails = jnp.clip(1.5 - jnp.minimum(jnp.abs(across - 1.5), jnp.abs(across - band_height)), 0, 1)
    in_segment = (along / (1.3 * spacing) + phase) % 1 < 0.4 + 0.7 * extent
    shadow = jnp.maximum(bars * (across < band_height), rails) * in_segment
    shadow *= (labels <= max(classes.BUILDING)) * (0.35 + 0.4 * strength)
    return image * (1 - shadow[..., None] * jnp.array([1.0, 0.96, 0.88]))


def simulate_dusk(uniforms: Array, noise: Array, image: Array, labels: Array) -> Array:
    """Darkens all but the sky and lights some windows, given 5 `uniforms` and standard normal `noise`."""
    exposure, gamma, cast, lamps, noise_level = uniforms
    gain = (0.2 + 0.5 * exposure) * jnp.exp((1.8 * cast - 0.6) * jnp.array(SKYLIGHT_LOG_GAIN))
    # Depends on the brightness, not on the sky label, whose outline would reveal the outline of trees.
    gain += 0.3 * _compute_luminance(image) ** 4
    dusk = gain * jnp.maximum(image, 1e-4) ** (1 + 0.5 * gamma)
    rows, columns = jnp.indices(labels.shape)
    lit = (labels == classes.WINDOW) * jnp.clip(
        3 * jnp.sin(rows / 17 + 40 * lamps) * jnp.sin(columns / 13), 0, 1
    )
    dusk += (lit * jnp.maximum(2 * lamps - 1, 0))[..., None] * jnp.array(LAMP_COLOR) * (0.2 + 0.6 * image)
    return jnp.clip(dusk + 0.015 * noise_level * noise, 0, 1)


def simulate_aerial(uniforms: Array, noise: Array, image: Array) -> Array:
    """Returns `image` as an aerial wall texture: hazy, dark, blue, downsampled, noisy and upsampled.

    Args:
        uniforms: (9,) in [0, 1).
        noise: (H, W, 3) standard normal.
        image: (H, W, 3).
    """
    downscale, anisotropy, blur, haze, exposure, cast, saturation, noise_level, chroma_noise = uniforms
    luminance = _compute_luminance(image)
    image = luminance + (image - luminance) * (0.4 + 0.7 * saturation)
    image += 0.55 * haze * (0.55 * jnp.exp(0.4 * jnp.array(SKYLIGHT_LOG_GAIN)) - image)
    exposure = 0.3 + 0.8 * exposure
    image *= exposure * jnp.exp((1.2 * cast - 0.3) * jnp.array(SKYLIGHT_LOG_GAIN))

    # An oblique camera foreshortens a wall, so the vertical resolution is usually the lower one.
    factors = MAX_DOWNSCALE**downscale * jnp.array([0.8 + 0.8 * anisotropy, 0.9])
    row_down, row_up = _make_resampling_matrices(image.shape[0], factors[0], blur)
    column_down, column_up = _make_resampling_matrices(image.shape[1], factors[1], blur)
    small = jnp.einsum("ih,hwc,jw->ijc", row_down, image, column_down, precision="highest")
    noise = noise[..., :1] + 0.7 * chroma_noise * noise[::-1]
    small = jnp.round(255 * (small + 0.025 * exposure * noise_level**2 * noise)) / 255
    return jnp.clip(jnp.einsum("hi,ijc,wj->hwc", row_up, small, column_up, precision="highest"), 0, 1)


def _make_resampling_matrices(size: int, factor: Array, blur: Array) -> tuple[Array, Array]:
    """Returns (size, size) matrices that downsample by a traced `factor`, and upsample linearly again."""
    factor = jnp.maximum(factor, 1)
    centers = jnp.arange(size) + 0.5
    distance = jnp.abs(centers[:, None] - centers / factor)  # (low-resolution index, index)
    down = jnp.maximum(1 - distance / (1 + 0.7 * blur), 0)
    up = jnp.maximum(1 - distance, 0).T
    return down / jnp.maximum(down.sum(1, keepdims=True), 1e-6), up / up.sum(1, keepdims=True)


def _compute_luminance(image: Array) -> Array:
    return (image * jnp.array(LUMA_WEIGHTS)).sum(-1, keepdims=True)
