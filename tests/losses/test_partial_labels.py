import numpy as np
import pytest
from segmenter_tools import make_loss_inputs

from threegan_jax import InputError, classes
from threegan_jax.classes import (
    NO_OBJECT,
    OTHER,
    PERSON,
    ROOF,
    SKY,
    UNLABELLED,
    VEGETATION,
    VEHICLE,
    WALL,
    WINDOW,
)
from threegan_jax.losses import partial_labels

PROBABILITIES = np.float32([0.3, 0.2, 0.04, 0.1, 0.06, 0.15, 0.08, 0.07])
OBJECT_PROBABILITIES = np.float32([0.5, 0.25, 0.1, 0.1, 0.05])


@pytest.mark.parametrize(
    ("origin", "label", "other_meanings", "probability"),
    [
        ("procedural", WALL, 1, 0.3),
        ("cmp", WALL, 0.5, 0.3 / (1 - 0.15)),
        ("cmp", VEGETATION, 1, 0.15),
        ("etrims", WALL, 1, 0.3 + 0.2 + 0.06),
        ("etrims", WALL, 0.5, 0.3 + 0.1 + 0.03),
        ("labelmefacade", WINDOW, 0.5, 0.1),
    ],
)
def test_partial_cross_entropy_sums_the_allowed_classes(origin, label, other_meanings, probability):
    inputs = make_loss_inputs(origin, [[label, UNLABELLED, SKY, ROOF]], PROBABILITIES, hole=[0, 0, 1, 1])
    term = partial_labels.partial_cross_entropy(inputs, other_meanings)
    assert term.value == pytest.approx([-np.log(probability)], abs=1e-5)
    assert term.weight == pytest.approx([0.25])


def test_unmarked_vegetation_exempts_only_confident_trees():
    def compute_term(probabilities, origin="cmp", label=WALL):
        return partial_labels.unmarked_vegetation(
            make_loss_inputs(origin, np.full((64, 16), label), probabilities)
        )

    confident = np.where(np.arange(classes.COUNT) == VEGETATION, 0.93, 0.01)
    one_pixel = np.where(np.arange(64 * 16).reshape(64, 16, 1) == 100, confident, PROBABILITIES)
    tree = np.where(np.arange(64)[:, None, None] < 16, confident, PROBABILITIES)  # exempts 16 + 8 rows
    baseline = -np.log(0.85)
    assert compute_term(PROBABILITIES).value == pytest.approx([baseline], abs=1e-5)
    assert compute_term(one_pixel).value[0] > baseline + 0.002
    assert compute_term(tree).value == pytest.approx([baseline * 40 / 64], abs=1e-5)
    assert compute_term(confident).value == pytest.approx([-np.log(0.07)], abs=1e-5)
    assert compute_term(PROBABILITIES, origin="etrims").weight[0] == 0
    assert compute_term(PROBABILITIES, label=VEGETATION).weight[0] == 0


def make_object_inputs(objects):
    """The third pixel is pasted vegetation, and the fifth is hidden."""
    labels = [[OTHER, OTHER, VEGETATION, OTHER, OTHER]]
    return make_loss_inputs("kitti", labels, PROBABILITIES, [0, 0, 0, 0, 1], objects, OBJECT_PROBABILITIES)


def test_object_losses_match_their_formulas():
    inputs = make_object_inputs([[VEHICLE, NO_OBJECT, VEHICLE, UNLABELLED, PERSON]])
    term = partial_labels.object_cross_entropy(inputs, class_weights=(1, 3, 1, 1, 1))
    assert term.value == pytest.approx([-(3 * np.log(0.25) + 2 * np.log(0.5)) / 3], abs=1e-5)
    assert term.weight == pytest.approx([0.6])
    iou = 0.25 / (1 + 2 * 0.25)
    assert partial_labels.object_jaccard(inputs, smoothing=1e-6).value == pytest.approx([1 - iou], abs=1e-4)


@pytest.mark.parametrize("loss", [partial_labels.object_cross_entropy, partial_labels.object_jaccard])
def test_object_losses_ignore_data_without_objects_and_require_the_head(loss):
    term = loss(make_object_inputs(None))
    assert term.weight[0] == 0 and np.isfinite(term.value[0])
    with pytest.raises(InputError, match=r"model\.objects=True"):
        loss(make_loss_inputs("kitti", [[WALL]], PROBABILITIES))
