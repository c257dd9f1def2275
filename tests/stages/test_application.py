"""Modules that use random keys."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from threegan_jax.errors import InputError
from threegan_jax.scene import mask_inputs
from threegan_jax.stages.application import apply_generator, apply_generator_in_training
from threegan_jax.stages.inputs import make_texture_stage

SCENE = mask_inputs(np.random.default_rng(0).random((3, 4, 4, 3)), np.zeros((3, 4, 4, 1)))


class NoisyGenerator(nn.Module):
    axis_name: str | None = "example"

    @nn.compact
    def __call__(self, scene, weights=None, progress=0.0):
        x = nn.BatchNorm(weights is None, momentum=0.0, axis_name=self.axis_name)(scene.image)
        noise = jax.random.normal(self.make_rng("latent"), x.shape)
        return scene.replace(raw=noise, image=nn.Dropout(0.5, deterministic=not self.has_rng("dropout"))(x))


def make_stage(generator):
    stage = replace(make_texture_stage(generator), may_use_rngs=True)
    return stage, generator.init(jax.random.key(0), SCENE)


def apply_in_training(stage, variables, keys):
    return jax.jit(lambda: apply_generator_in_training(stage, variables, SCENE, jnp.ones(3), 0.0, keys))()


def test_training_draws_from_each_examples_key_and_pools_batch_statistics():
    stage, variables = make_stage(NoisyGenerator())
    scene, collections = apply_in_training(stage, variables, jax.vmap(jax.random.key)(jnp.array([1, 2, 1])))
    np.testing.assert_array_equal(scene.raw[0], scene.raw[2])
    assert not np.array_equal(scene.raw[0], scene.raw[1])
    assert 0.3 < np.mean(scene.image == 0) < 0.7
    mean = collections["batch_stats"]["BatchNorm_0"]["mean"]
    np.testing.assert_allclose(mean, SCENE.image.mean((0, 1, 2)), rtol=1e-5)


def test_inference_has_no_dropout_and_the_same_noise_for_every_example():
    stage, variables = make_stage(NoisyGenerator())
    scene = jax.jit(lambda: apply_generator(stage, variables, SCENE))()
    np.testing.assert_array_equal(scene.raw[0], scene.raw[1])
    np.testing.assert_allclose(scene.image, SCENE.image, rtol=1e-4)


def test_batch_norm_without_the_example_axis_is_an_error():
    with pytest.raises(InputError, match="axis_name"):
        apply_in_training(*make_stage(NoisyGenerator(None)), jax.random.split(jax.random.key(0), 3))
