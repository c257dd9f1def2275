"""A config with every stage of every preset, narrow and small, for `device_agreement.py`."""

from threegan_jax.configs import edgeconnect, paper, partial_conv, segmenter, smoke
from threegan_jax.training.config import run_config


def get_config():
    stages = dict(smoke.get_config().stages.items())
    stages["segmenter"] = segmenter.segmenter_config()
    stages["segmenter"].model = {"kind": "segmenter", "widths": (4, 4, 4), "head": (4, 4, 4), "objects": True}
    for preset in paper, edgeconnect:
        for stage in preset.get_config().stages.values():
            stage.model.update(width=4, blocks=1, critic_widths=(4, 4, 4, 4))
            stages[stage.model.kind] = stage
    stages["partial_conv"] = partial_conv.get_config().stages.texture
    stages["partial_conv"].model.widths = (4, 4, 4, 4)
    for name, stage in stages.items():
        stage.data.size = 32
        stage.vgg = stage.vgg and "timm/vgg16.tv_in1k"
        stage.batch = 5 if name.endswith("texture") else 11
    stages["edgeconnect_texture"].losses.style.options.layers = ("relu2_2", "relu3_3", "relu4_3", "relu5_2")
    return run_config(**stages)
