import jax
import numpy as np
import pytest

from threegan_jax import classes
from threegan_jax.batch import Batch
from threegan_jax.configs import smoke
from threegan_jax.datasets import procedural
from threegan_jax.inference.chain import run_chain
from threegan_jax.inference.snapshot import make_model, make_prior_model
from threegan_jax.scene import mask_inputs, one_hot
from threegan_jax.stages import build_stage, inputs, structure

IMAGE, LABELS = (x[None] for x in procedural.draw_facade(0, 64, 64))
HOLE = np.zeros((1, 64, 64, 1), bool)
HOLE[:, 20:44, 16:40] = True
INSIDE = HOLE[..., 0]


def make_scene(image=IMAGE, labels=LABELS, **more):
    return mask_inputs(image / np.float32(255), HOLE, labels, **more)


@pytest.fixture(scope="module")
def untrained_model():
    architectures = {name: stage.model.to_dict() for name, stage in smoke.get_config().stages.items()}
    key = jax.random.key(0, impl="unsafe_rbg")  # compiles fastest
    variables = {
        name: jax.jit(build_stage(x).generator.init)(key, make_scene()) for name, x in architectures.items()
    }
    return make_model(architectures, variables)


@pytest.fixture(scope="module")
def perturbed_model(untrained_model):
    """No layer is zero, so every input has a path to the output."""
    random = np.random.default_rng(0)
    return jax.tree.map(lambda x: x + 0.05 * random.standard_normal(x.shape, np.float32), untrained_model)


def test_untrained_chain_returns_the_prior_blend_and_votes(untrained_model):
    result = run_chain(untrained_model, make_scene())
    np.testing.assert_allclose(result.image, run_chain(make_prior_model(), make_scene()).image, atol=1e-4)
    np.testing.assert_array_equal(result.labels.argmax(-1)[INSIDE], result.votes.argmax(-1)[INSIDE])


def test_no_stage_reads_hidden_or_unusable_pixels(perturbed_model):
    unusable = np.roll(HOLE, 20, 2)
    hidden = HOLE | unusable
    other = make_scene(
        np.where(hidden, 255 - IMAGE, IMAGE), np.where(hidden[..., 0], 2, LABELS), unusable=unusable
    )
    results = run_chain(perturbed_model, make_scene(unusable=unusable)), run_chain(perturbed_model, other)
    jax.tree.map(np.testing.assert_array_equal, *results)


def test_vegetation_is_never_put_behind_the_hole(perturbed_model):
    result = run_chain(perturbed_model, make_scene(labels=np.full_like(LABELS, classes.VEGETATION)))
    assert result.labels[INSIDE][:, classes.VEGETATION].max() == 0


def test_layout_fixes_the_labels_and_changes_the_image(perturbed_model):
    result = run_chain(perturbed_model, make_scene(layout=np.full_like(LABELS, classes.DOOR)))
    np.testing.assert_array_equal(result.labels, one_hot(np.where(INSIDE, classes.DOOR, LABELS)))
    assert np.abs(result.image - run_chain(perturbed_model, make_scene()).image).max() > 1e-3


def test_scene_fidelity_overrides_the_architecture(perturbed_model):
    own = run_chain(perturbed_model, make_scene())
    same, other = (
        run_chain(perturbed_model, make_scene().replace(fidelity=own.fidelity * x)) for x in (1, 2)
    )
    np.testing.assert_allclose(same.image, own.image, atol=1e-4)
    assert np.abs(other.image - own.image).max() > 1e-3


def test_training_draws_fidelities_from_the_whole_range_and_validation_none():
    batch = Batch(*(x[:, :4, :4].repeat(200, 0) for x in (IMAGE / 255, LABELS, HOLE)), meanings=None)
    drawn = inputs.make_inputs(batch, jax.random.split(jax.random.key(0), 200), None).fidelity
    np.testing.assert_allclose(np.quantile(drawn, [0, 0.5, 1]), [1 / 3, 1, 3], rtol=0.2)
    assert inputs.make_inputs(batch, None, None).fidelity is None


def test_unlabelled_input_gives_no_labels_or_edges(perturbed_model):
    result = run_chain(perturbed_model, make_scene(labels=None))
    assert not result.labels.any() and not result.edges.any()


def test_boundaries_lie_on_both_sides_of_a_border_between_labelled_pixels():
    row = np.uint8([[[0, 0, 3, 3, classes.UNLABELLED, 1, 1]]])
    assert structure.compute_boundaries(one_hot(row)).ravel().tolist() == [0, 1, 1, 0, 0, 0, 0]
