"""The EdgeConnect baseline, on the paper's data and budget. See docs/paper.md.

threegan train --config edgeconnect --data data/facades --workdir runs/edgeconnect
"""

from ml_collections import ConfigDict

from threegan_jax.configs.paper import VGG19, l1_per_hole, published_gan
from threegan_jax.losses import adversarial, features
from threegan_jax.training.config import loss_config, run_config

STYLE_LAYERS = ("relu2_2", "relu3_4", "relu4_4", "relu5_2")


def get_config() -> ConfigDict:
    edges = {"feature_matching": loss_config(adversarial.feature_matching, 10)}
    texture = {
        "l1": l1_per_hole(1),
        "perceptual": loss_config(features.perceptual, 0.1, layers=features.FIRST_LAYERS),
        "style": loss_config(features.style, 250, layers=STYLE_LAYERS, on="hole"),
    }
    return run_config(
        edges=published_gan("edgeconnect_edges", batch=8, adversarial_weight=1, losses=edges),
        texture=published_gan(
            "edgeconnect_texture", batch=8, adversarial_weight=0.1, losses=texture, vgg=VGG19
        ),
    )
