"""The stages' critics. Each maps `(image, condition, features)` to a `Verdict`."""

from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from threegan_jax.losses.inputs import Verdict
from threegan_jax.networks.patch_critic import STRIDES, WIDTHS, PatchCritic
from threegan_jax.networks.unet import rms_norm


class ConditionalCritic(nn.Module):
    """A PatchGAN on `image`, concatenated with `condition` if there is one. It ignores `features`."""

    widths: tuple[int, ...] = WIDTHS
    strides: tuple[int, ...] = STRIDES
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, image: Array, condition: Array | None, features: Mapping[str, Array] | None
    ) -> Verdict:
        x = image if condition is None else jnp.concatenate([image, condition], -1)
        logits, activations = PatchCritic(self.widths, self.strides, self.dtype)(x)
        return Verdict((logits,), activations)


class FeatureCritic(nn.Module):
    """One PatchGAN head on `image`, and one on each of the frozen VGG's `layers` in `features`.

    Heads on pretrained features give useful gradients within minutes of training.
    """

    width: int
    layers: tuple[str, ...]
    dtype: DTypeLike

    @nn.compact
    def __call__(self, image: Array, condition: Array | None, features: Mapping[str, Array]) -> Verdict:
        pixel_widths, feature_widths = (self.width // 4, self.width // 2, self.width), (self.width,) * 2
        heads = [PatchCritic(pixel_widths, (2, 2, 2), self.dtype, name="pixels")(4 * image - 2)]
        for layer in self.layers:
            heads.append(
                PatchCritic(feature_widths, (2, 1), self.dtype, name=layer)(rms_norm(features[layer]))
            )
        logits, activations = zip(*heads, strict=True)
        return Verdict(logits, sum(activations, ()))
