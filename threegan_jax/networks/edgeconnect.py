"""EdgeConnect's generator (Nazeri et al. 2019), which all three of the paper's GANs use."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from threegan_jax.networks.convolutions import (
    conv_downsample,
    conv_upsample,
    convolve,
    convolve_narrow,
    pad_reflect,
)
from threegan_jax.networks.spectral import apply_spectral_norm

KERNEL_INIT = nn.initializers.normal(0.02)


@jax.custom_jvp
def instance_norm(x: Array) -> Array:
    """Normalises NHWC `x` over H and W, with no scale or bias. The custom JVP saves memory passes."""
    return _standardise(x)[0].astype(x.dtype)


@instance_norm.defjvp
def _instance_norm_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), tangent = primals, tangents[0].astype(jnp.float32)
    y, scale = _standardise(x)
    y_tangent = scale * (tangent - _spatial_mean(tangent) - y * _spatial_mean(tangent * y))
    return y.astype(x.dtype), y_tangent.astype(x.dtype)


def _standardise(x: Array) -> tuple[Array, Array]:
    centred = x - _spatial_mean(x)  # two passes: E[x²] − E[x]² cancels catastrophically on a blank wall
    scale = jax.lax.rsqrt(_spatial_mean(jnp.square(centred)) + 1e-5)
    return centred * scale, scale


def _spatial_mean(x: Array) -> Array:
    return x.mean((1, 2), keepdims=True, dtype=jnp.float32)


class ConvNorm(nn.Module):
    """A convolution, then instance norm. It has no bias, which the norm would remove."""

    convolution: Callable[[Array, Array], Array]
    size: int
    width: int
    spectral: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", KERNEL_INIT, (self.size, self.size, x.shape[-1], self.width))
        if self.spectral:
            kernel = apply_spectral_norm(self, kernel)
        return instance_norm(self.convolution(x, kernel))


class Generator(nn.Module):
    """An encoder to a quarter of the size, dilated residual blocks, and a decoder. Returns float32 logits."""

    outputs: int
    width: int = 64
    blocks: int = 8
    spectral: bool = False  # of every layer but the last
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> Array:
        layer, width = functools.partial(ConvNorm, spectral=self.spectral), self.width
        dilated = functools.partial(convolve, dilation=2)
        x = nn.relu(layer(convolve, 7, width, name="first")(pad_reflect(x.astype(self.dtype), 3)))
        x = nn.relu(layer(conv_downsample, 4, 2 * width, name="down1")(x))
        x = nn.relu(layer(conv_downsample, 4, 4 * width, name="down2")(x))
        for i in range(self.blocks):
            y = nn.relu(layer(dilated, 3, 4 * width, name=f"block{i}a")(pad_reflect(x, 2)))
            x += layer(convolve, 3, 4 * width, name=f"block{i}b")(pad_reflect(y, 1))
        x = nn.relu(layer(conv_upsample, 4, 2 * width, name="up1")(x))
        x = nn.relu(layer(conv_upsample, 4, width, name="up2")(x))
        kernel = self.param("kernel", KERNEL_INIT, (7, 7, width, self.outputs))
        return convolve_narrow(pad_reflect(x, 3), kernel) + self.param(
            "bias", nn.initializers.zeros, (self.outputs,)
        )


def squash(logits: Array) -> Array:
    """Maps `logits` to [0, 1] with tanh, for labels and colors. Edges use a sigmoid."""
    return (jnp.tanh(logits) + 1) / 2
