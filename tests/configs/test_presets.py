"""The paper and its two baselines."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from threegan_jax import classes
from threegan_jax.batch import Batch
from threegan_jax.datasets.procedural import draw_facade
from threegan_jax.errors import InputError
from threegan_jax.inference.chain import run_chain
from threegan_jax.inference.snapshot import make_model
from threegan_jax.networks.edgeconnect import Generator
from threegan_jax.networks.partial_conv import BatchNorm
from threegan_jax.networks.vgg import DEPTHS, WIDTHS
from threegan_jax.scene import mask_inputs
from threegan_jax.stages import build_stage
from threegan_jax.training.config_file import load_config
from threegan_jax.training.devices import Devices
from threegan_jax.training.step import train_step
from threegan_jax.training.task import Frozen, initial_state, make_task

PRESETS = ("paper", "edgeconnect", "partial_conv")
PHOTO, IDS = draw_facade(1, 64, 96)
HOLE = np.zeros((64, 96), bool)
HOLE[16:44, 30:70] = True


@functools.cache
def make_tiny_model(preset):
    """With random weights, large enough that every input shows in the output."""
    random = np.random.default_rng(0)
    architectures, variables = {}, {}
    config = load_config(preset)
    for name in config.order.split(","):
        small = {"widths": (4,) * 7} if preset == "partial_conv" else {"width": 4, "blocks": 0}
        architectures[name] = config.stages[name].model.to_dict() | small
        shapes = jax.eval_shape(
            build_stage(architectures[name]).generator.init, jax.random.key(0), make_scene()
        )
        variables[name] = jax.tree.map(lambda x: np.float32(random.normal(0, 0.1, x.shape)), shapes)
        if "batch_stats" in shapes:
            variables[name]["batch_stats"] = jax.tree.map(np.abs, variables[name]["batch_stats"])
    return make_model(architectures, variables)


def make_scene(photo=PHOTO, ids=IDS, **fields):
    return mask_inputs(photo[None] / 255, HOLE[None, ..., None], ids[None], **fields)


@pytest.mark.parametrize("preset", PRESETS)
def test_no_hidden_pixel_or_label_reaches_the_chain(preset):
    noise = np.random.default_rng(1).integers(256, size=PHOTO.shape)
    ids = np.where(np.arange(96) < 30, classes.UNLABELLED, IDS)  # these take a class from their neighbours

    def fill(changed):
        changed_ids = np.where(changed, noise[..., 0] % 8, ids)
        return run_chain(
            make_tiny_model(preset), make_scene(np.where(changed[..., None], noise, PHOTO), changed_ids)
        )

    baseline = fill(np.zeros_like(HOLE))
    jax.tree.map(np.testing.assert_array_equal, baseline, fill(HOLE))
    assert np.isfinite(baseline.raw).all()
    assert not np.array_equal(baseline.image[0, HOLE], fill(~HOLE).image[0, HOLE])
    np.testing.assert_array_equal(baseline.image[0, ~HOLE], np.float32(PHOTO / 255)[~HOLE])


def test_paper_keeps_visible_labels_enforces_a_layout_and_fills_the_rest():
    layout = np.full_like(IDS, classes.UNLABELLED)
    layout[20:30, 40:50] = classes.DOOR
    ids = IDS.copy()
    ids[:3, :6], ids[:2, :2] = classes.RAILING, classes.UNLABELLED
    labels = np.asarray(
        run_chain(make_tiny_model("paper"), make_scene(ids=ids, layout=layout[None])).labels[0]
    )
    assert (labels.max(-1) == 1).all()
    assert (labels[20:30, 40:50, classes.DOOR] == 1).all()
    assert (labels[:2, :2, classes.RAILING] == 1).all()
    visible = ~HOLE & (ids < classes.COUNT)
    np.testing.assert_array_equal(labels.argmax(-1)[visible], ids[visible])


def test_later_stage_rejects_a_scene_without_edges():
    model = make_tiny_model("edgeconnect")
    with pytest.raises(InputError, match="no edges stage"):
        run_chain(make_model({"texture": model.architectures["texture"]}, model.variables), make_scene())


def get_vgg_shapes(repository):
    blocks, inputs = [], 3
    for depth, width in zip(DEPTHS[repository], WIDTHS, strict=True):
        kernels = [(3, 3, width if i else inputs, width) for i in range(depth)]
        blocks.append([tuple(jax.ShapeDtypeStruct(s, np.float32) for s in (k, (width,))) for k in kernels])
        inputs = width
    return blocks


@pytest.mark.parametrize(
    ("preset", "name", "batch", "losses"),
    [
        ("paper", "edges", 11, {"adversarial": 1, "feature_matching": 10}),
        ("paper", "labels", 8, {"adversarial": 1, "l1": 10}),
        ("paper", "texture", 5, {"adversarial": 1, "l1": 10, "perceptual": 1, "style": 2500}),
        ("edgeconnect", "edges", 8, {"adversarial": 1, "feature_matching": 10}),
        ("edgeconnect", "texture", 8, {"adversarial": 0.1, "l1": 1, "perceptual": 0.1, "style": 250}),
        (
            "partial_conv",
            "texture",
            6,
            {"valid": 1, "hole": 6, "total_variation": 0.1}
            | {
                "perceptual_raw": 0.05,
                "perceptual_composite": 0.05,
                "style_raw": 120,
                "style_composite": 120,
            },
        ),
    ],
)
def test_each_published_stage_traces_through_the_trainer(preset, name, batch, losses):
    config = load_config(preset).stages[name]
    config.model.update({"widths": (4,) * 4} if preset == "partial_conv" else {"blocks": 1})
    task = make_task(name, config, jnp.bfloat16)
    assert config.batch == batch
    assert {name: loss.weight for name, loss in task.losses.items()} == losses

    def step(frozen, batch):
        run = Devices(jax.devices()[:1]).compile(lambda *args: train_step(task, *args, jnp.zeros(())))
        return run(initial_state(task, frozen, batch, 0), frozen, batch)

    example = Batch(np.float32(PHOTO / 255), IDS, np.float32(HOLE[..., None]), np.ones((9, 8), bool))
    frozen = Frozen(get_vgg_shapes(config.vgg) if config.vgg else None)
    state, metrics = jax.eval_shape(step, frozen, jax.tree.map(lambda x: x[None], example))
    assert {f"loss/{name}" for name in losses} <= set(metrics)
    assert (state.critic is None) == (preset == "partial_conv")
    assert {x.dtype.name for x in jax.tree.leaves(state.generator.variables)} == {"float32"}


def apply_batch_norm(x, weights, frozen=False):
    """`x` and `weights` have a leading axis of devices. Returns the output, the statistics and a gradient."""
    statistics = {"mean": jnp.full(2, 0.5), "variance": jnp.full(2, 4.0)}

    def sum_cubes(params):
        def on_device(x, weights):
            variables = {"params": params, "batch_stats": statistics}
            return BatchNorm("devices").apply(variables, x, weights, frozen, mutable="batch_stats")

        y, updated_statistics = jax.vmap(on_device, axis_name="devices")(x, weights)
        return (y**3 * weights[..., None, None, None]).sum(), (
            y.reshape(-1, *y.shape[2:]),
            updated_statistics,
        )

    gradient, (y, updated_statistics) = jax.jit(jax.grad(sum_cubes, has_aux=True))(
        {"scale": jnp.ones(2), "bias": jnp.zeros(2)}
    )
    return y, jax.tree.map(lambda x: x[-1], updated_statistics["batch_stats"]), gradient


def test_batch_norm_ignores_devices_and_padding():
    x = np.random.default_rng(0).normal(3, 2, (8, 3, 3, 2)).astype(np.float32)
    y, updated_statistics, _ = apply_batch_norm(
        x.reshape(4, 2, 3, 3, 2), np.float32(np.arange(8) < 5).reshape(4, 2)
    )
    real = x[:5].reshape(-1, 2)
    np.testing.assert_allclose(y[:5], (x[:5] - real.mean(0)) / np.sqrt(real.var(0) + 1e-5), atol=1e-5)
    np.testing.assert_allclose(updated_statistics["mean"], 0.9 * 0.5 + 0.1 * real.mean(0), rtol=1e-5)
    np.testing.assert_allclose(updated_statistics["variance"], 0.9 * 4 + 0.1 * real.var(0, ddof=1), rtol=1e-5)


def test_frozen_batch_norm_learns_nothing():
    x = np.random.default_rng(0).normal(3, 2, (1, 4, 3, 3, 2)).astype(np.float32)
    y, updated_statistics, gradient = apply_batch_norm(x, np.ones((1, 4), np.float32), frozen=True)
    np.testing.assert_allclose(y, (x[0] - 0.5) / 2, atol=1e-4)
    assert (updated_statistics["mean"].tolist(), updated_statistics["variance"].tolist()) == (
        [0.5, 0.5],
        [4, 4],
    )
    assert not np.any(jax.tree.leaves(gradient))


def test_no_gradient_of_the_generator_takes_xlas_slow_path():
    network, image = Generator(3, width=4, blocks=0), np.zeros((1, 32, 32, 3), np.float32)
    shapes = jax.eval_shape(network.init, jax.random.key(0), image)
    gradient = jax.jit(jax.grad(lambda variables, image: network.apply(variables, image).std()))
    program = gradient.lower(shapes, image).compile().as_text()
    assert "convolution(" in program
    assert "rhs_reversal" not in program
    assert "lhs_dilate" not in program
