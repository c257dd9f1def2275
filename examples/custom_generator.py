"""A generator and a discriminator of your own, with dropout and a noise input.

    threegan train --config examples/custom_generator.py --workdir runs/custom
    threegan export runs/custom -o custom-model --plugin examples/custom_generator.py
    threegan inpaint photo.jpg --mask mask.png -o out.png --model custom-model \
        --plugin examples/custom_generator.py

It trains on procedural façades. For real photos, add `--data DIR --config.source=auto`.
"""

from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from threegan_jax import register_stage
from threegan_jax.losses import adversarial, pixels
from threegan_jax.losses.inputs import Verdict
from threegan_jax.scene import Scene
from threegan_jax.stages.inputs import make_texture_stage
from threegan_jax.stages.stage import Stage
from threegan_jax.training.config import loss_config, optimizer_config, run_config, stage_config


class DilatedGenerator(nn.Module):
    width: int
    dropout_rate: float
    dtype: DTypeLike

    @nn.compact
    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        is_training = weights is not None
        noise = jax.random.normal(self.make_rng("noise"), scene.hidden.shape)
        x = jnp.concatenate([scene.image, scene.hidden, scene.labels, noise], -1)
        x = nn.Conv(self.width, (3, 3), dtype=self.dtype)(x)
        for dilation in 2, 4, 8:
            x += nn.Conv(self.width, (3, 3), kernel_dilation=dilation, dtype=self.dtype)(nn.gelu(x))
        x = nn.Dropout(self.dropout_rate, deterministic=not is_training)(x)
        raw = nn.sigmoid(nn.Dense(3)(x).astype(jnp.float32))
        return scene.replace(raw=raw, image=jnp.where(scene.hidden > 0, raw, scene.image))


class Discriminator(nn.Module):
    width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, image: Array, condition: Array | None, features: Mapping[str, Array]) -> Verdict:
        x, activations = image, []
        for width in self.width, 2 * self.width:
            x = nn.leaky_relu(nn.Conv(width, (4, 4), strides=2, dtype=self.dtype)(x), 0.2)
            activations.append(x)
        x = nn.Dropout(0.1, deterministic=not self.has_rng("dropout"))(x)  # only training has this stream
        return Verdict(logits=(nn.Dense(1)(x),), features=tuple(activations))


def build_dilated_stage(dtype: DTypeLike, width: int = 16, dropout_rate: float = 0.1) -> Stage:
    return make_texture_stage(DilatedGenerator(width, dropout_rate, dtype), Discriminator(width, dtype))


# At the top level, so that `--plugin` registers it too.
register_stage("dilated", build_dilated_stage)


def get_config() -> ConfigDict:
    texture = stage_config(
        {"kind": "dilated", "width": 16, "dropout_rate": 0.1},
        data={"size": 32},
        batch=4,
        steps=60,
        validations=3,
        validation_count=8,
        losses={
            "l1": loss_config(pixels.masked_l1, 1),
            "adversarial": loss_config(adversarial.generator_loss, 0.01),
        },
        critic_losses={"critic": loss_config(adversarial.critic_loss, 1)},
        optimizer=optimizer_config(optax.adam, 3e-3),
        critic_optimizer=optimizer_config(optax.adam, 1e-3),
    )
    config = run_config(texture=texture)
    config.source = "procedural"
    return config
