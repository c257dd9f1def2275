import numpy as np
import pytest
from segmenter_tools import make_loss_inputs

from threegan_jax import classes
from threegan_jax.classes import NO_OBJECT, OTHER, ROOF, SKY, UNLABELLED, VEGETATION, VEHICLE, WALL
from threegan_jax.stages.segmenter import compute_metrics


def test_compute_metrics_accepts_allowed_classes_and_skips_hidden_pixels():
    predicted = np.eye(classes.COUNT)[[[ROOF, VEGETATION, VEGETATION, WALL, SKY]]]
    labels = [[WALL, WALL, VEGETATION, VEGETATION, VEGETATION]]
    inputs = make_loss_inputs("etrims", labels, predicted, hole=[0, 0, 0, 0, 1])
    metrics = compute_metrics(inputs.scene, inputs.batch)
    assert metrics["error"].value == pytest.approx([2 / 4])
    assert metrics["vegetation_iou"].value == pytest.approx([1 / 3])
    assert "vehicle_iou" not in metrics


def test_object_iou_skips_unlabelled_pixels():
    inputs = make_loss_inputs(
        "kitti",
        [[OTHER] * 3],
        np.eye(classes.COUNT)[OTHER],
        objects=[[VEHICLE, NO_OBJECT, UNLABELLED]],
        object_probabilities=np.eye(classes.OBJECT_COUNT)[VEHICLE],
    )
    assert compute_metrics(inputs.scene, inputs.batch)["vehicle_iou"].value == pytest.approx([1 / 2])
