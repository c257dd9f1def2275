"""The façade segmenter: a ResNet encoder, global context, and a light top-down decoder."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from threegan_jax import classes
from threegan_jax.networks.pretrained import IMAGENET_MEAN, IMAGENET_STD
from threegan_jax.networks.resnet import ResNet

OUTPUT_STRIDE = 4
TARGET_MEAN, TARGET_STD = 0.45, 0.24  # of an image after `standardize_exposure`
MIN_RELATIVE_STD = 0.2  # bounds the contrast gain, so that the noise of a blank wall is not amplified


def upsample_bilinear(x: Array, factor: int) -> Array:
    """Returns (B, H, W, C) `x` at (B, H × factor, W × factor, C)."""
    batch_size, height, width, channels = x.shape
    return jax.image.resize(x, (batch_size, height * factor, width * factor, channels), "bilinear")


def standardize_exposure(image: Array, hidden: Array) -> Array:
    """Maps each image to a fixed mean and contrast, with one gain and offset for all channels.

    Args:
        image: (B, H, W, 3) in [0, 1].
        hidden: (B, H, W, 1), 1 on the pixels that the statistics exclude.

    Returns:
        (B, H, W, 3), not clipped.
    """
    visible = 1 - hidden
    value_count = jnp.maximum(3 * visible.sum((1, 2, 3), keepdims=True), 1)
    mean = (image * visible).sum((1, 2, 3), keepdims=True) / value_count
    variance = (jnp.square(image - mean) * visible).sum((1, 2, 3), keepdims=True) / value_count
    scale = jax.lax.rsqrt(variance + jnp.square(MIN_RELATIVE_STD * mean) + 1e-4)
    return TARGET_MEAN + TARGET_STD * scale * (image - mean)


class SegmenterNet(nn.Module):
    """Returns class logits and object logits (or None) at `OUTPUT_STRIDE`. H and W are multiples of 16."""

    widths: tuple[int, ...]  # the backbone's channel counts at strides 4, 8 and 16
    head: tuple[int, ...]  # the decoder's, at the same strides
    dtype: DTypeLike = jnp.float32
    objects: bool = False
    normalize_exposure: bool = False

    @nn.compact
    def __call__(self, image: Array, hidden: Array) -> tuple[Array, Array | None]:
        def apply_block(x: Array, width: int, size: int = 1, dilation: int = 1) -> Array:
            x = nn.Conv(width, (size, size), kernel_dilation=dilation, dtype=self.dtype)(x)
            return nn.relu(nn.LayerNorm(dtype=self.dtype)(x))

        def classify(x: Array, class_count: int) -> Array:
            return nn.Dense(class_count, kernel_init=nn.initializers.normal(0.01), dtype=jnp.float32)(x)

        if self.normalize_exposure:
            image = standardize_exposure(image, hidden)
        colors = jnp.where(hidden > 0, 0.0, (image - IMAGENET_MEAN) / IMAGENET_STD)
        backbone = ResNet(self.widths, self.dtype, name="backbone")
        *skips, coarsest = backbone(jnp.concatenate([colors, hidden], -1))

        x = apply_block(coarsest, self.head[-1])
        for dilation in 2, 4:
            x += apply_block(x, self.head[-1], 3, dilation)
        # Windows align in rows and columns, so add features pooled over columns, rows and the whole image.
        x += sum(apply_block(x.mean(axes, keepdims=True), self.head[-1]) for axes in (1, 2, (1, 2)))
        x = apply_block(x, self.head[-1])

        for skip, width in zip(skips[::-1], self.head[-2::-1], strict=True):
            x = apply_block(upsample_bilinear(apply_block(x, width), 2) + apply_block(skip, width), width, 3)
        return classify(x, classes.COUNT), classify(x, classes.OBJECT_COUNT) if self.objects else None
