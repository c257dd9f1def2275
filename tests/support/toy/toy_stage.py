"""A GAN with spectral vectors in both networks that compiles quickly, for testing the trainer."""

import flax.linen as nn
import jax.numpy as jnp

from threegan_jax.networks.spectral import SpectralConv
from threegan_jax.stages import inputs
from threegan_jax.stages.critics import ConditionalCritic


class Generator(nn.Module):
    width: int
    dtype: jnp.dtype

    @nn.compact
    def __call__(self, scene, weights=None, progress=0.0):
        x = jnp.concatenate([scene.image, scene.hidden, scene.labels[..., :1]], -1)
        x = nn.tanh(SpectralConv(self.width, (3, 3), dtype=self.dtype)(x))
        raw = nn.sigmoid(nn.Dense(3, dtype=self.dtype)(x).astype(jnp.float32))
        return scene.replace(image=jnp.where(scene.hidden > 0, raw, scene.image), raw=raw)


def build_toy_stage(dtype, width=4):
    return inputs.make_texture_stage(Generator(width, dtype), ConditionalCritic((4,), (2,), dtype))
