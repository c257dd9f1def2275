import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from threegan_jax.ops import filters
from threegan_jax.prior import blending, matching


@pytest.fixture(scope="module")
def fill():
    @jax.jit
    def run(image, hidden):
        copies = blending.find_copies(image, hidden, hidden)
        logits = blending.compute_prior_logits(copies)
        return blending.blend_copies(copies, logits, blending.compute_blend_weights(copies, logits))[
            0
        ], copies

    return run


def make_hole():
    hidden = np.zeros((64, 96), np.float32)
    hidden[20:44, 8:36] = 1
    return hidden


def test_a_periodic_wall_is_recovered_from_its_own_period(fill):
    wall = np.tile(np.random.default_rng(0).random((3, 16, 24), np.float32), (1, 4, 4))
    filled, copies = fill(wall, make_hole())
    row, column, sign = copies.transforms[0]
    assert (row % 16, column % 24, sign) == (0, 0, 1)
    assert np.abs(filled - wall)[:, make_hole() > 0].mean() < 0.01


def test_a_symmetric_wall_is_recovered_from_its_mirror_image(fill):
    half = np.random.default_rng(1).random((3, 64, 48), np.float32)
    wall = np.concatenate([half, half[..., ::-1]], -1)
    filled, copies = fill(wall, make_hole())
    assert copies.transforms[matching.SHIFT_COUNT].tolist() == [0, 0, -1]
    assert np.abs(filled - wall)[:, make_hole() > 0].mean() < 0.03


def test_second_pass_composes_two_shifts(fill):
    wall = np.tile(np.random.default_rng(4).random((3, 64, 16), np.float32), (1, 1, 6))
    hidden = np.zeros((64, 96), np.float32)
    hidden[:, 40:] = 1
    _, copies = fill(wall, hidden)
    (neighbour_index,) = np.flatnonzero((copies.transforms == np.array([0, -16, 1])).all(1))
    copy = filters.upsample(copies.colors[neighbour_index]) + copies.detail[neighbour_index]
    assert copies.visible_fraction[neighbour_index, :, 14:].max() == 0
    assert np.corrcoef(copy[..., 56:72].ravel(), wall[..., 56:72].ravel())[0, 1] > 0.9


def test_color_offset_is_extrapolated_along_a_column(fill):
    wall = 0.5 + 0.2 * np.tile(np.random.default_rng(5).random((3, 64, 24), np.float32), (1, 1, 4))
    wall[..., 16:24] -= 0.2  # a stain that no copy along the row shows
    filled, _ = fill(wall, make_hole())
    assert (filled - wall)[:, 24:40, 17:23].mean() < 0.1


def test_with_nothing_visible_the_fill_is_grey(fill):
    filled, _ = fill(np.ones((3, 64, 96), np.float32), np.ones((64, 96), np.float32))
    np.testing.assert_allclose(filled, 0.5, atol=1e-4)


def test_shift_matches_scipy():
    x = np.arange(1, 49, dtype=np.float32).reshape(6, 8)
    moved = filters.shift(x, jnp.array([[2, -3, 1], [-1, 1, -1]]))
    np.testing.assert_array_equal(moved[0], ndimage.shift(x, (-2, 3), order=0))
    np.testing.assert_array_equal(moved[1], ndimage.shift(x[:, ::-1], (1, -1), order=0))


def test_filters_match_their_references():
    x = np.random.default_rng(2).random((2, 24, 32), np.float32)
    np.testing.assert_allclose(filters.upsample(x), jax.image.resize(x, (2, 96, 128), "bilinear"), atol=1e-5)
    np.testing.assert_allclose(filters.pool(x), x.reshape(2, 6, 4, 8, 4).mean((2, 4)), atol=1e-6)
    gaussian = ndimage.gaussian_filter(x, (0, 2, 2), mode="constant")
    np.testing.assert_allclose(filters.blur(x, 2), gaussian, atol=1e-4)
    along_rows = ndimage.gaussian_filter(x, (0, 1, 3), mode="constant")
    np.testing.assert_allclose(filters.blur(x, (1, 3)), along_rows, atol=1e-4)


def test_accelerators_sum_the_copies_as_the_cpu_does(monkeypatch):
    weights, pixels = np.random.default_rng(3).random((2, 5, 8, 8), np.float32)

    def compute_both():
        return filters.sum_copies(jnp.multiply, weights, pixels), filters.map_batch(jnp.add, weights, pixels)

    expected = (weights * pixels).sum(0), weights + pixels
    for backend in "cpu", "gpu":
        monkeypatch.setattr(jax, "default_backend", lambda backend=backend: backend)
        for found, expected_value in zip(compute_both(), expected, strict=True):
            np.testing.assert_allclose(found, expected_value, rtol=1e-5)
