"""The shipped model, with its texture stage adapted to your own photos. They need no labels.

threegan train --config finetune --data photos --workdir runs/mine
"""

from ml_collections import ConfigDict

from threegan_jax.configs import default
from threegan_jax.inference.snapshot import load_model


def get_config() -> ConfigDict:
    config = default.make_base_config()
    config.update(init="shipped", only="texture")
    texture = config.stages.texture
    texture.model = ConfigDict(load_model().architectures["texture"])
    texture.update(batch=8, minutes=0.0, steps=1000, average=0.99)
    texture.optimizer.rate /= 10
    return config
