"""`default` for 2 CPU cores: a narrower texture generator, small batches, and only the texture's critic.

threegan train --config cpu --data data/facades --workdir runs/cpu
"""

from ml_collections import ConfigDict

from threegan_jax.configs import default


def get_config() -> ConfigDict:
    config = default.make_base_config()
    stages = config.stages
    for stage in stages.edges, stages.labels:
        stage.update(batch=4, minutes=0.0, validation_count=48, validation_batch=4)
        stage.data.size = 128
        stage.losses.adversarial.weight = stage.critic_losses.critic.weight = 0.0
    stages.segmenter.update(batch=6, minutes=0.0, steps=1500, validation_count=60)
    stages.edges.steps, stages.labels.steps = 500, 1200
    stages.texture.update(batch=2, minutes=75.0, validations=4, validation_count=24, validation_batch=2)
    stages.texture.optimizer.rate = 1.5e-3
    stages.texture.critic_optimizer.rate, stages.texture.losses.adversarial.start = 3e-4, 0.3
    return config
