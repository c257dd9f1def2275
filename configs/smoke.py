"""The three `default` GANs, tiny, on procedural façades: about a minute on 2 cores, with no download.

threegan train --config smoke --workdir runs/smoke
"""

import optax
from ml_collections import ConfigDict

from threegan_jax.configs import default
from threegan_jax.training.config import optimizer_config, run_config


def get_config() -> ConfigDict:
    stages = default.make_base_config().stages
    for stage in stages.edges, stages.labels, stages.texture:
        stage.update(batch=4, minutes=0.0, steps=60, validations=3, validation_count=8, select="error")
        stage.optimizer = optimizer_config(optax.adam, 2e-3)
        stage.data.size = 32
    for stage in stages.edges, stages.labels:
        stage.model.update(widths=(8, 16), depth=0, critic_width=4)
    stages.texture.model.update(
        planner=(8, 16, 1), painter=(8, 8, 0), chooser=4, critic_width=8, critic_layers=()
    )
    stages.texture.vgg = ""
    del stages.texture.losses["lpips"]
    config = run_config(edges=stages.edges, labels=stages.labels, texture=stages.texture)
    config.source = "procedural"
    return config
