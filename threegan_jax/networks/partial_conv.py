"""The U-Net of partial convolutions (Liu et al. 2018). Here a mask is 1 on valid pixels."""

import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from threegan_jax.networks.convolutions import convolve

WIDTHS = (64, 128, 256, 512, 512, 512, 512, 512)
FIRST_KERNEL_SIZES = (7, 5, 5)  # later kernels are 3 × 3

type Masked = tuple[Array, Array]  # (B, H, W, C) features, and (B, H, W, 1) float32 valid pixels


class PartialConv(nn.Module):
    """Convolves the valid pixels of its concatenated inputs, and divides by the valid fraction.

    The padding counts as invalid. An output is valid if any of its inputs was, and zero otherwise.
    """

    width: int
    size: int
    stride: int = 1
    use_bias: bool = True

    @nn.compact
    def __call__(self, parts: Sequence[Masked]) -> Masked:
        x = jnp.concatenate([features * valid.astype(features.dtype) for features, valid in parts], -1)
        shape = (self.size, self.size, x.shape[-1], self.width)
        kernel, padding = self.param("kernel", nn.initializers.he_normal(), shape), self.size // 2
        valid_count = nn.pool(
            sum(features.shape[-1] * valid for features, valid in parts),
            0.0,
            jax.lax.add,
            (self.size, self.size),
            (self.stride, self.stride),
            [(padding, padding)] * 2,
        )
        y = convolve(x, kernel, stride=self.stride, padding=padding)
        y *= math.prod(shape[:-1]) / jnp.maximum(valid_count, 1)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.width,))
        valid = (valid_count > 0).astype(jnp.float32)
        return (y * valid).astype(x.dtype), valid


class BatchNorm(nn.Module):
    """PyTorch's, over the examples of every device on `axis`. Flax's would count the padding examples."""

    axis: str

    @nn.compact
    def __call__(self, x: Array, weights: Array | None, frozen: Array | bool = False) -> Array:
        """With no `weights`, or when `frozen`, it uses its running statistics and updates nothing."""
        shape, y = x.shape[-1:], x.astype(jnp.float32)
        scale, bias = (
            self.param("scale", nn.initializers.ones, shape),
            self.param("bias", nn.initializers.zeros, shape),
        )
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_variance = self.variable("batch_stats", "variance", jnp.ones, shape)
        mean, variance = running_mean.value, running_variance.value
        if weights is not None:
            count = jax.lax.psum(weights.sum(), self.axis) * x.shape[1] * x.shape[2]

            def average(z: Array) -> Array:
                total = jax.lax.psum((z * weights[:, None, None, None]).sum((0, 1, 2)), self.axis)
                return total / jnp.maximum(count, 1)

            mean = jnp.where(frozen, mean, average(y))
            variance = jnp.where(frozen, variance, average(jnp.square(y - mean)))
            scale, bias = (jnp.where(frozen, jax.lax.stop_gradient(p), p) for p in (scale, bias))
            momentum = jnp.where(frozen | (count < 2), 0.0, 0.1)
            running_mean.value += momentum * (mean - running_mean.value)
            running_variance.value += momentum * (
                variance * count / jnp.maximum(count - 1, 1) - running_variance.value
            )
        return ((y - mean) * (jax.lax.rsqrt(variance + 1e-5) * scale) + bias).astype(x.dtype)


class PartialUNet(nn.Module):
    """Returns a float32 image from a linear last layer. `frozen` applies to the encoder's batch norm."""

    axis: str
    widths: tuple[int, ...] = WIDTHS
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, image: Array, valid: Array, weights: Array | None = None, frozen: Array | bool = False
    ) -> Array:
        x, skips = image.astype(self.dtype), []
        for i, width in enumerate(self.widths):
            skips.append((x, valid))
            size = FIRST_KERNEL_SIZES[i] if i < len(FIRST_KERNEL_SIZES) else 3
            x, valid = PartialConv(width, size, 2, use_bias=i == 0, name=f"down{i}")([(x, valid)])
            x = nn.relu(BatchNorm(self.axis, name=f"down{i}_norm")(x, weights, frozen) if i else x)
        for i, skip in reversed(list(enumerate(skips))):
            _, height, width, channels = skip[0].shape
            x, valid = (a.repeat(2, 1).repeat(2, 2)[:, :height, :width] for a in (x, valid))
            x, valid = PartialConv(channels, 3, use_bias=i == 0, name=f"up{i}")([(x, valid), skip])
            if i:
                x = nn.leaky_relu(BatchNorm(self.axis, name=f"up{i}_norm")(x, weights), 0.2)
        return x.astype(jnp.float32)
