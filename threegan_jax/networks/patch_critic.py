"""The PatchGAN critic (Isola et al. 2017), in EdgeConnect's form."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from threegan_jax.networks.spectral import SpectralConv

WIDTHS, STRIDES = (64, 128, 256, 512), (2, 2, 2, 1)  # a receptive field of 70 × 70 pixels


class PatchCritic(nn.Module):
    """A 4×4 convolution and a leaky ReLU for each width, then a last convolution to one channel.

    Returns the float32 logits, and every layer's activations, the last one's included.
    """

    widths: tuple[int, ...] = WIDTHS
    strides: tuple[int, ...] = STRIDES
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> tuple[Array, tuple[Array, ...]]:
        def convolve(x: Array, width: int, stride: int) -> Array:
            kernel_init = nn.initializers.normal(0.02)
            return SpectralConv(width, (4, 4), stride, 1, False, kernel_init, self.dtype)(x)

        features = []
        for width, stride in zip(self.widths, self.strides, strict=True):
            x = nn.leaky_relu(convolve(x, width, stride), 0.2)
            features.append(x)
        logits = convolve(x, 1, 1).astype(jnp.float32)
        return logits, (*features, logits)
