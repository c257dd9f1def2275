"""Partial convolutions (Liu et al. 2018): one U-Net, with no critic."""

import flax.linen as nn
from jax import Array
from jax.typing import DTypeLike

from threegan_jax.networks.partial_conv import WIDTHS, PartialUNet
from threegan_jax.scene import Scene
from threegan_jax.stages import metrics
from threegan_jax.stages.edgeconnect import composite_image, make_masked_inputs, make_targets
from threegan_jax.stages.stage import BATCH_AXIS, Stage

SECOND_PHASE = 0.5  # the progress at which the learning rate drops and the encoder's batch norm freezes


class Texture(nn.Module):
    network: PartialUNet

    def __call__(self, scene: Scene, weights: Array | None = None, progress: Array | float = 0.0) -> Scene:
        return composite_image(
            scene, self.network(scene.image, 1 - scene.hidden, weights, progress >= SECOND_PHASE)
        )


def build(dtype: DTypeLike, widths: tuple[int, ...] = WIDTHS) -> Stage:
    """Builds the stage of kind "partial_conv", with one encoder layer for each of `widths`."""
    return Stage(
        generator=Texture(PartialUNet(BATCH_AXIS, widths, dtype)),
        make_inputs=make_masked_inputs,
        make_targets=lambda scene, batch: make_targets(scene, batch, batch.image),
        compute_metrics=metrics.compute_image_metrics,
        visualize=metrics.visualize_image,
    )
