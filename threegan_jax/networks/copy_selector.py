"""The network that selects among the prior's copies in each cell."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from threegan_jax.networks.unet import ZEROS, rms_norm
from threegan_jax.ops import filters

KEY_WIDTH = 12  # channels of the query of a target cell and the key of its source cell
REGIONAL_WIDTH = 4  # channels that are blurred over neighbouring cells, at each of two scales
LECUN = nn.initializers.lecun_normal()


class CopySelector(nn.Module):
    """An MLP shared by all copies, modulated (FiLM) by the context features of each cell."""

    width: int

    @nn.compact
    def __call__(self, logits: Array, features: Array, transforms: Array, context: Array) -> Array:
        """Corrects the prior's logits.

        Args:
            logits: (B, 2, K, h, w), for color and for detail.
            features: (B, K, C, h, w) features of each copy.
            transforms: (B, K, 3) transforms of the copies, in pixels.
            context: (B, h, w, D) output of the context U-Net.

        Returns:
            (B, 2, K, h, w) logits.
        """
        context = rms_norm(context)

        def project_context(name: str, width: int, kernel_init: nn.initializers.Initializer = ZEROS) -> Array:
            return jnp.moveaxis(
                nn.Dense(width, kernel_init=kernel_init, dtype=context.dtype, name=name)(context), -1, 1
            )

        shapes = {
            "clues": (features.shape[2] + KEY_WIDTH, self.width),
            "regional": (self.width, 2 * REGIONAL_WIDTH),
            "join": (self.width + 2 * REGIONAL_WIDTH, self.width),
        }
        kernels = {
            name: self.param(name, LECUN, shape).astype(context.dtype) for name, shape in shapes.items()
        }
        kernels["slopes"] = self.param("slopes", ZEROS, (features.shape[2], 2)).astype(context.dtype)
        modulation = {
            name: project_context(name, self.width) for name in ("scale", "shift", "colour", "detail")
        }
        cell_transforms = filters.round_to_cells(transforms)
        similarity = project_context("query", KEY_WIDTH, LECUN)[:, None] * jax.vmap(filters.shift)(
            project_context("key", KEY_WIDTH, LECUN), cell_transforms
        )

        def score_copies(modulation: dict[str, Array], features: Array, similarity: Array) -> Array:
            return filters.map_batch(
                jax.checkpoint(functools.partial(_score_copy, kernels, modulation)), features, similarity
            )

        correction = filters.map_batch(score_copies, modulation, features.astype(context.dtype), similarity)
        sharpness = jnp.exp(jnp.tanh(0.25 * project_context("sharpness", 2).astype(jnp.float32)))
        return sharpness[:, :, None] * logits + correction.swapaxes(1, 2)


def _score_copy(
    kernels: dict[str, Array], modulation: dict[str, Array], features: Array, similarity: Array
) -> Array:
    """Returns the (2, h, w) logit correction of one copy, from channels-first inputs."""

    def apply_dense(name: str, *parts: Array) -> Array:
        x = jnp.concatenate(parts)  # the gradient of an einsum is 2.5 times slower on a CPU
        return (kernels[name].T @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])

    x = nn.silu(apply_dense("clues", features, similarity) * (1 + modulation["scale"]) + modulation["shift"])
    local, regional = jnp.split(apply_dense("regional", x), 2)
    x = nn.silu(apply_dense("join", x, filters.blur(local, 1.5), filters.blur(regional, 5)))
    scores = [(x * modulation[name]).sum(0, dtype=jnp.float32) for name in ("colour", "detail")]
    return (jnp.stack(scores) / len(x) ** 0.5 + apply_dense("slopes", features)) * jnp.array([1, 2])[
        :, None, None
    ]
