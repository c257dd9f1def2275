"""The recipe for one GPU: the segmenter, and three GANs on top of the repeat prior.

    threegan train --config default --data data/facades --workdir runs/default

It has never been trained to the end, so its budgets and loss weights are untuned. The shipped weights come
from `cpu`: see docs/model-card.md.
"""

import optax
from ml_collections import ConfigDict

from threegan_jax.configs.segmenter import segmenter_config
from threegan_jax.losses import adversarial, pixels, texture
from threegan_jax.networks import lpips
from threegan_jax.training.config import loss_config, optimizer_config, run_config, stage_config
from threegan_jax.training.optimizers import muon, trapezoid


def _make_gan_config(model: dict, losses: dict, adversarial_weight: float, **fields: object) -> ConfigDict:
    generator_loss = loss_config(adversarial.generator_loss, adversarial_weight, start=0.1, masked=True)
    return stage_config(
        model,
        # The networks overfit a few hundred façades, so augmentation is stronger than by default.
        data={
            "size": 256,
            "street_weight": 0.35,
            "min_building": 0.45,
            "enlarge": 1.2,
            "stretch": 0.25,
            "contrast": 0.2,
            "brightness": 0.2,
            "saturation": 0.4,
            "tint": 0.08,
        },
        batch=32,
        losses={**losses, "adversarial": generator_loss},
        critic_losses={"critic": loss_config(adversarial.critic_loss, 1, masked=True)},
        optimizer=optimizer_config(muon, 2e-3, schedule=trapezoid, clip=1.0, weight_decay=0.1),
        critic_optimizer=optimizer_config(optax.adam, 1e-3, schedule=trapezoid, b1=0.0, b2=0.99),
        average=0.998,
        validations=2,
        validation_count=228,
        validation_batch=38,
        select="last",
        **fields,
    )


def make_base_config() -> ConfigDict:
    """Returns what `default`, `cpu`, `finetune` and `smoke` share: narrow networks, and no GAN budgets."""
    label_weights = (1, 1, 1.5, 1.5, 1.5, 1, 1, 1)
    return run_config(
        segmenter=segmenter_config(),
        edges=_make_gan_config(
            {"kind": "edges", "widths": (32, 64), "depth": 3, "critic_width": 16},
            {"cross_entropy": loss_config(pixels.cross_entropy, 1, class_weights=(1.0, 2.0))},
            adversarial_weight=0.005,
        ),
        labels=_make_gan_config(
            {"kind": "labels", "widths": (48, 96), "depth": 4, "critic_width": 16},
            {"cross_entropy": loss_config(pixels.cross_entropy, 1, class_weights=label_weights)},
            adversarial_weight=0.005,
            on_earlier=True,
        ),
        texture=_make_gan_config(
            {
                "kind": "texture",
                "planner": (64, 128, 6),
                "painter": (32, 64, 2),
                "chooser": 24,
                "copies": True,
                "fidelity": 1.0,
                "critic_width": 64,
                "critic_layers": ("relu3_3", "relu4_3"),
            },
            {
                "log_error": loss_config(texture.log_error, 0.15),
                "blend": loss_config(texture.blend_l1, 0.2),
                "lpips": loss_config(texture.lpips, 0.45),
                "doubt": loss_config(texture.doubt, 0.01),
            },
            adversarial_weight=0.02,
            on_earlier=True,
            vgg=lpips.BACKBONE,
            vgg_bfloat16=True,
            crop=96,
        ),
    )


def get_config() -> ConfigDict:
    config = make_base_config()
    stages = config.stages
    for stage in stages.edges, stages.labels:
        stage.data.update(
            street_weight=0.1, tmbud_weight=0.15, swiss_weight=0.1, styles_weight=0.3, mit_weight=0.05
        )
    stages.edges.steps, stages.labels.steps = 1000, 2000

    stage = stages.texture
    stage.update(steps=16000, crop=0, validations=10, average=0.999)
    stage.model.update(planner=(96, 192, 8), painter=(48, 96, 4), critic_width=128)
    stage.data.update(enlarge=1.35, min_crop=0.5, brightness=0.25, min_building=0.4)
    stage.data.update(street_weight=0.1, tmbud_weight=0.25, swiss_weight=0.1, styles_weight=0.8)
    stage.data.update(monumai_weight=0.12, shopfronts_weight=0.05, mit_weight=0.1, urban100_weight=0.03)
    stage.losses.adversarial = loss_config(texture.scaled_generator_loss, 0.05, start=0.08)
    stage.optimizer.rate, stage.critic_optimizer.rate = 1.5e-3, 6e-4
    return config
