"""The segmenter alone. It is also the first stage of `default`.

    threegan train --config segmenter --data DIR --workdir RUN

docs/occluders.md gives the scores to expect.
"""

from ml_collections import ConfigDict

from threegan_jax.losses.partial_labels import (
    object_cross_entropy,
    object_jaccard,
    partial_cross_entropy,
    unmarked_vegetation,
)
from threegan_jax.training.config import loss_config, optimizer_config, run_config, stage_config
from threegan_jax.training.optimizers import muon, trapezoid


def segmenter_config() -> ConfigDict:
    return stage_config(
        {
            "kind": "segmenter",
            "backbone": "timm/resnet18.a1_in1k",
            "head": (48, 96, 128),
            "objects": True,
            "normalize_exposure": True,
            "degrade": True,
        },
        data={
            "size": 256,
            "min_crop": 0.45,
            "enlarge": 1.5,
            "stretch": 0.25,
            "brightness": 0.3,
            "tint": 0.08,
            "street_weight": 0.6,
            "tmbud_weight": 0.35,
            "swiss_weight": 0.6,
            "camvid_weight": 0.6,
            "kitti_weight": 0.5,
            "model_labelled": False,
            "objects": True,
            "min_building": 0.0,
            "paste_trees": 0.4,
            "hole_share": 0.3,
        },
        batch=64,
        steps=6000,
        losses={
            "labels": loss_config(partial_cross_entropy, 1, other_meanings=0.5),
            "unmarked_vegetation": loss_config(unmarked_vegetation, 0.3, start=0.03),
            "objects": loss_config(
                object_cross_entropy, 0.7, class_weights=(1.0, 1.5, 3.0, 3.0, 1.5), negative_weight=0.25
            ),
            "object_jaccard": loss_config(object_jaccard, 0.25, start=0.02),
        },
        # With no batch norm, Adam's steps mostly shift each layer's mean. Decay would erase the backbone.
        optimizer=optimizer_config(muon, 3e-3, schedule=trapezoid, clip=1.0, weight_decay=0.0),
        average=0.997,
        validations=4,
        validation_count=240,
        select="last",
    )


def get_config() -> ConfigDict:
    return run_config(segmenter=segmenter_config())
