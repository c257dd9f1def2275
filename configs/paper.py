"""3GAN as published: three GANs of 600,000 steps each. docs/paper.md maps the paper to this file.

threegan train --config paper --data data/facades --workdir runs/paper
"""

from typing import Any

import optax
from ml_collections import ConfigDict

from threegan_jax.losses import adversarial, features, pixels
from threegan_jax.networks import patch_critic
from threegan_jax.training.config import loss_config, optimizer_config, run_config, stage_config

VGG19 = "timm/vgg19.tv_in1k"


def published_stage(model: dict[str, Any], **fields: Any) -> ConfigDict:
    """The paper's budget and data, which its baselines share: vegetation masks, and four augmentations."""
    data = {
        "size": 256,
        "street_weight": 0.0,
        "stretch": 0.0,
        "saturation": 0.0,
        "tint": 0.0,
        "drawn_share": 0.0,
    }
    return stage_config(model, data=data, steps=600_000, average=0.0, **fields)


def published_gan(
    kind: str, batch: int, adversarial_weight: float, losses: dict, **fields: Any
) -> ConfigDict:
    """EdgeConnect's networks and optimisers."""
    return published_stage(
        {"kind": kind, "width": 64, "blocks": 8, "critic_widths": patch_critic.WIDTHS},
        batch=batch,
        losses={
            "adversarial": loss_config(adversarial.generator_loss, adversarial_weight, kind="non_saturating"),
            **losses,
        },
        critic_losses={"critic": loss_config(adversarial.critic_loss, 1, kind="non_saturating")},
        optimizer=optimizer_config(optax.adam, 1e-4, b1=0.0, b2=0.9),
        critic_optimizer=optimizer_config(optax.adam, 1e-5, b1=0.0, b2=0.9),
        vgg_normalise=False,
        **fields,
    )


def l1_per_hole(weight: float) -> ConfigDict:
    return loss_config(pixels.masked_l1, weight, over="picture", per="hole")


def get_config() -> ConfigDict:
    edges = {"feature_matching": loss_config(adversarial.feature_matching, 10)}  # eq. 1
    labels = {"l1": l1_per_hole(10)}  # eq. 5
    texture = {  # eq. 7
        "l1": l1_per_hole(10),
        "feature_matching": loss_config(adversarial.feature_matching, 0),  # the other reading of its 2nd term
        "perceptual": loss_config(features.perceptual, 1, layers=features.FIRST_LAYERS),
        "style": loss_config(features.style, 2500, layers=features.FIRST_LAYERS),
    }
    return run_config(
        edges=published_gan("paper_edges", batch=11, adversarial_weight=1, losses=edges),
        labels=published_gan("paper_labels", batch=8, adversarial_weight=1, losses=labels),
        texture=published_gan("paper_texture", batch=5, adversarial_weight=1, losses=texture, vgg=VGG19),
    )
