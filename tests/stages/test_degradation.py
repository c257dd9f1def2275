import jax
import numpy as np
import pytest

from threegan_jax.classes import SKY, WALL
from threegan_jax.stages import degradation

LABELS = np.where(np.indices((64, 64))[0] < 16, SKY, WALL).astype(np.uint8)
IMAGE = np.random.default_rng(0).random((64, 64, 3), np.float32)


def test_degrade_stays_in_range_and_leaves_some_examples_unchanged():
    keys = jax.random.split(jax.random.key(0), 64)
    images = np.asarray(jax.jit(jax.vmap(degradation.degrade, (0, None, None)))(keys, IMAGE, LABELS))
    assert images.min() >= 0 and images.max() <= 1
    assert 0.3 < (images == IMAGE).all((1, 2, 3)).mean() < 0.65


def test_railing_shadow_darkens_only_the_building():
    shaded = np.asarray(jax.jit(degradation.add_railing_shadow)(np.full(10, 0.5, np.float32), IMAGE, LABELS))
    np.testing.assert_array_equal(shaded[:16], IMAGE[:16])
    assert (shaded <= IMAGE).all() and (shaded < IMAGE).any()


@pytest.mark.parametrize("downscale", [0.4, 0.99])
def test_aerial_simulation_blurs_without_moving_an_edge(downscale):
    image = np.float32(np.indices((64, 64, 3))[1] >= 30)
    uniforms = np.float32([downscale, *[0.5] * 8])
    row = np.asarray(jax.jit(degradation.simulate_aerial)(uniforms, 0 * image, image))[32, :, 1]
    row = (row - row.min()) / np.ptp(row)
    assert row.sum() == pytest.approx(64 - 30, abs=0.3)
    assert ((row > 0.05) & (row < 0.95)).sum() >= 3
