from dataclasses import replace

import numpy as np
import pytest

from threegan_jax import classes
from threegan_jax.inference.confidence import POOR_CONFIDENCE, compute_confidence
from threegan_jax.inference.frames.canvas import make_canvas, sample_view
from threegan_jax.inference.frames.planning import plan_frames
from threegan_jax.inference.prediction import make_controls, predict
from threegan_jax.inference.snapshot import make_prior_model

NOISE = np.random.default_rng(0).integers(256, size=(256, 256, 1), dtype=np.uint8).repeat(3, -1)
HOLE = np.pad(np.ones((64, 64), bool), 96)
LABELS = np.full(HOLE.shape, classes.WALL, np.uint8)


def predict_with_prior(photo):
    view = sample_view(make_canvas(photo, HOLE, HOLE, LABELS, None), *plan_frames(HOLE))
    return predict(make_prior_model(), view, make_controls(0, False))


@pytest.fixture(scope="module")
def periodic():
    return predict_with_prior(np.tile(NOISE[:32, :32], (8, 8, 1)))


def update_scene(prediction, **fields):
    return replace(prediction, scene=prediction.scene.replace(**fields))


def test_confidence_falls_with_the_predicted_error_in_the_hole(periodic):
    errors = [np.where(HOLE, x, 1 - x)[None, ..., None] for x in (0, 0.02, 0.1, 1)]
    values = [compute_confidence(update_scene(periodic, predicted_error=x), None) for x in errors]
    assert 1 >= values[0] > values[1] > values[2] > values[3] >= 0


def test_periodic_wall_has_a_higher_confidence_than_noise(periodic):
    assert compute_confidence(periodic, None) > 0.9
    assert compute_confidence(predict_with_prior(NOISE), None) < 2 * POOR_CONFIDENCE


def test_unlabelled_leaf_colors_next_to_the_hole_lower_the_confidence(periodic):
    plain = update_scene(periodic, predicted_error=np.full((1, 256, 256, 1), 0.1))
    ring = np.pad(np.ones((76, 76), bool), 90) & ~HOLE
    leaves = np.where(ring[..., None], plain.scene.image * np.float32([0.7, 1, 0.4]), plain.scene.image)
    confidence = compute_confidence(update_scene(plain, image=leaves), LABELS)
    assert confidence < 0.8 * compute_confidence(plain, LABELS)
