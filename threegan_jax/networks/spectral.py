"""Spectral normalisation (Miyato et al. 2018), by one step of power iteration per call."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer
from jax.typing import DTypeLike

from threegan_jax.networks.convolutions import convolve

COLLECTION = "spectral"


def apply_spectral_norm(module: nn.Module, kernel: Array) -> Array:
    """Divides the (..., outputs) `kernel` by its largest singular value.

    `module` stores the singular vector, which is updated only if its "spectral" collection is mutable.
    """
    matrix = kernel.reshape(-1, kernel.shape[-1])
    stored_u = module.variable(
        COLLECTION, "u", lambda: _l2_normalise(jax.random.normal(module.make_rng("params"), matrix.shape[1:]))
    )
    # Elementwise products, because accelerators run a float32 `dot` in reduced precision.
    v = jax.lax.stop_gradient(_l2_normalise((matrix * stored_u.value).sum(1)))
    projection = (matrix * v[:, None]).sum(0)
    u = jax.lax.stop_gradient(_l2_normalise(projection))
    if module.is_mutable_collection(COLLECTION):
        stored_u.value = u
    return kernel / (projection * u).sum()


class SpectralConv(nn.Module):
    """A 2-D `nn.Conv` with a spectrally normalised kernel, which must not be initialised to zero."""

    features: int
    kernel_size: tuple[int, int]
    strides: int = 1
    padding: str | int = "SAME"
    use_bias: bool = True
    kernel_init: Initializer = nn.linear.default_kernel_init
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (*self.kernel_size, x.shape[-1], self.features))
        kernel = apply_spectral_norm(self, kernel)
        y = convolve(x.astype(self.dtype), kernel, stride=self.strides, padding=self.padding)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(self.dtype)
        return y


def _l2_normalise(vector: Array) -> Array:
    return vector / jnp.maximum(jnp.linalg.norm(vector), 1e-12)
