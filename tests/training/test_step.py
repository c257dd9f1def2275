"""The pure step, against a reference with separate passes."""

import dataclasses
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ml_collections import ConfigDict
from training_tools import load_toy_config, open_cached_source

from threegan_jax.batch import Batch
from threegan_jax.datasets.options import Options
from threegan_jax.inference.chain import run_chain
from threegan_jax.inference.snapshot import make_model
from threegan_jax.losses import features
from threegan_jax.losses.inputs import Term
from threegan_jax.networks.convolutions import convolve, convolve_frozen_bfloat16
from threegan_jax.networks.vgg import DEPTHS, WIDTHS
from threegan_jax.scene import mask_inputs
from threegan_jax.training.config import loss_config
from threegan_jax.training.config_file import load_config
from threegan_jax.training.devices import Devices
from threegan_jax.training.loop import train_step_with_host_status
from threegan_jax.training.objective import compute_loss_terms
from threegan_jax.training.step import compute_gradients, train_step
from threegan_jax.training.task import Frozen, Task, compute_state_shapes, initial_state, make_task


def make_batch(count, size=32):
    return open_cached_source("procedural", None, 0).validation(Options(size=size), count)


def make_vgg_shapes(repository):
    blocks, channels = [], 3
    for depth, width in zip(DEPTHS[repository], WIDTHS, strict=True):
        blocks.append([])
        for _ in range(depth):
            blocks[-1].append(
                tuple(jax.ShapeDtypeStruct(x, "f") for x in ((3, 3, channels, width), (width,)))
            )
            channels = width
    return blocks


@pytest.mark.parametrize("passes", [1, 3])
def test_gradients_equal_those_of_two_separate_passes_over_the_unpadded_batch(passes):
    config = load_toy_config().stages.edges
    config.accumulate = passes
    stage = make_task("edges", config).stage
    stage = dataclasses.replace(
        stage, make_inputs=lambda batch, keys, earlier: mask_inputs(batch.image, batch.hole)
    )
    task, padded = Task("edges", config, stage, jnp.float32), make_batch(6)
    padded = padded.replace(labels=jnp.zeros_like(padded.labels))
    state = initial_state(task, Frozen(), padded, 0)
    step = Devices().compile(lambda state, _, batch: compute_gradients(task, state, Frozen(), batch, 0.3))
    config.losses.adversarial.options.masked = False
    actual, collections, losses = step(state, None, padded)

    truth, hole = padded.image[:5], padded.hole[:5]

    def generate(params):
        raw = stage.generator.apply(
            {**state.generator.variables, "params": params}, mask_inputs(truth, hole)
        ).raw
        return jnp.where(hole > 0, raw, truth)

    def run_critic(params, image):
        return stage.critic.apply({**state.critic.variables, "params": params}, image, None, {}).logits[0]

    def l1(params):
        return jnp.abs(generate(params) - truth).sum() / (3 * hole.sum())

    @jax.jit
    def compute_reference(generator, critic):
        def generator_loss(params):  # at 0.3 of the budget, half of the adversarial weight is on
            return l1(params) + 0.05 * jax.nn.softplus(-run_critic(critic, generate(params))).mean()

        def critic_loss(params):
            real, fake = run_critic(params, truth), run_critic(params, generate(generator))
            return (jax.nn.softplus(-real).mean() + jax.nn.softplus(fake).mean()) / 2

        grads = {"generator": jax.grad(generator_loss)(generator), "critic": jax.grad(critic_loss)(critic)}
        return grads, l1(generator)

    expected, error = compute_reference(state.generator.variables["params"], state.critic.variables["params"])
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-6), actual, expected)
    np.testing.assert_allclose(losses["loss/l1"].compute(), error, rtol=1e-5)
    for name, network in ("generator", state.generator), ("critic", state.critic):
        updated, start = (jax.tree.leaves(x["spectral"])[0] for x in (collections[name], network.variables))
        assert not np.allclose(updated, start)


def test_the_average_warms_up_and_the_schedule_scales_the_update():
    task, batch = make_task("edges", load_toy_config().stages.edges), make_batch(6)
    step = Devices().compile(
        lambda state, progress, batch: train_step(task, state, Frozen(), batch, progress)
    )
    start = initial_state(task, Frozen(), batch, 0)
    state, _ = step(start, 1.0, batch)

    def get_bias(params):
        return np.asarray(params["Dense_0"]["bias"])

    change = get_bias(state.generator.variables["params"]) - get_bias(start.average)
    np.testing.assert_allclose(np.abs(change), 0.5e-2, rtol=1e-3)  # Adam's first step is its rate
    np.testing.assert_allclose(get_bias(state.average) - get_bias(start.average), 0.9 * change, rtol=1e-4)


@pytest.mark.parametrize("crop", [0, 16])
def test_both_networks_losses_share_one_vgg_pass_per_image_and_weight_0_is_skipped(crop):
    def critic_sees_features(inputs):
        difference = inputs.features(inputs.raw)["relu1_1"] - inputs.features(inputs.truth)["relu1_1"]
        return Term(difference.mean((1, 2, 3)), jnp.ones(len(difference)))

    config = load_toy_config().stages.edges
    config.crop = crop
    config.losses.perceptual = loss_config(features.perceptual, 1, layers=("relu1_1",))
    config.losses.style = loss_config(features.style, 1, layers=("relu1_1",))
    config.losses.never = loss_config(lambda inputs: 1 / 0, 0)
    config.critic_losses.features = loss_config(critic_sees_features, 1)
    task, frozen, batch = (
        make_task("edges", config),
        Frozen(make_vgg_shapes("timm/vgg16.tv_in1k")),
        make_batch(6),
    )
    step = Devices().compile(lambda state, frozen, batch: train_step(task, state, frozen, batch, 0.5))
    program = step.lower(compute_state_shapes(task, frozen, batch), frozen, batch).as_text()
    assert len(re.findall(r"convolution.*x3xf32>, tensor<3x3x3x64xf32>\) ->", program)) == 2


def test_crop_is_one_square_of_every_image_and_holds_part_of_the_hole():
    recorded = []

    def record_inputs(inputs):
        recorded.append(inputs)
        return Term(jnp.zeros(len(inputs.raw)), jnp.ones(len(inputs.raw)))

    config = load_toy_config().stages.edges
    config.crop, config.losses = 8, ConfigDict({"record": loss_config(record_inputs, 1)})
    task, batch = make_task("edges", config), make_batch(6)
    hole = np.zeros_like(batch.hole)
    hole[:, 2, 20] = 1
    batch = batch.replace(hole=hole)
    scene, _ = task.stage.generator.init_with_output(
        jax.random.key(0), task.make_inputs(Frozen(), batch, None)
    )
    keys = jax.random.split(jax.random.key(0), 6)
    compute_loss_terms(task, Frozen(), None, scene, batch, step=0, progress=0, keys=keys, training=False)
    (inputs,) = recorded
    for name in "raw", "composite", "truth", "mask":
        np.testing.assert_array_equal(getattr(inputs, name), getattr(inputs.whole, name)[:, :8, 16:24])


def test_the_bfloat16_convolution_and_its_gradient_match_the_plain_one():
    random = np.random.default_rng(0)
    shapes = (2, 5, 7, 4), (3, 3, 4, 6), (2, 5, 7, 6)
    x, kernel, cotangent = (jnp.float32(random.integers(-8, 9, shape)) for shape in shapes)  # exact in both
    actual, backward = jax.vjp(lambda x: convolve_frozen_bfloat16(x, kernel), x)
    expected, expected_backward = jax.vjp(lambda x: convolve(x, kernel, padding=1), x)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(backward(cotangent), expected_backward(cotangent))


@pytest.mark.parametrize("preset", ["default", "paper", "edgeconnect", "partial_conv"])
def test_every_step_lowers_for_tpu_and_cuda_in_bfloat16_with_a_float32_state(preset, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")  # some code is chosen by the backend
    config, earlier = load_config(preset), ({}, {})
    for name in config.order.split(","):
        stage = config.stages[name]
        task, size = make_task(name, stage, jnp.bfloat16), stage.data.size
        batch = Batch(
            *(
                jax.ShapeDtypeStruct((stage.batch, *[size if n == 32 else n for n in x.shape[1:]]), x.dtype)
                for x in jax.tree.leaves(make_batch(6))
            )
        )
        frozen = Frozen(
            make_vgg_shapes(stage.vgg) if stage.vgg else None,
            make_model(*earlier) if stage.on_earlier else None,
        )
        state = compute_state_shapes(task, frozen, batch)
        step = Devices().compile(partial(train_step_with_host_status, task), donate=True)
        lowered = jax.export.export(step, platforms=["tpu", "cuda"])(
            state, frozen, (batch, np.zeros((1, 3), "f"))
        )
        assert lowered.platforms == ("tpu", "cuda") and "bf16" in lowered.mlir_module()
        assert {x.dtype.name for x in lowered.out_avals} <= {"float32", "int32", "uint32"}
        earlier[0][name], earlier[1][name] = stage.model.to_dict(), state.averaged


@pytest.mark.parametrize(("dtype", "is_highest"), [(jnp.float32, True), (jnp.bfloat16, False)])
def test_float32_steps_and_the_chain_multiply_at_the_highest_precision(dtype, is_highest):
    task, batch = make_task("edges", load_toy_config().stages.edges, dtype), make_batch(6)
    state = compute_state_shapes(task, Frozen(), batch)
    step = Devices().compile(lambda state, _, batch: train_step(task, state, Frozen(), batch, 0.5))
    model = make_model({"edges": task.config.model.to_dict()}, {"edges": state.averaged})
    for lowered in (
        step.lower(state, None, batch),
        run_chain.lower(model, mask_inputs(batch.image, batch.hole), dtype),
    ):
        products = re.findall(r"stablehlo.(?:convolution|dot_general).*", lowered.as_text())
        assert products and all("HIGHEST" in line for line in products) == is_highest
