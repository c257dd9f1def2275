import numpy as np

from threegan_jax.networks.segmenter import standardize_exposure


def test_standardize_exposure_ignores_gain_and_hidden_pixels():
    rng = np.random.default_rng(0)
    image, hidden = rng.random((1, 16, 16, 3), np.float32), np.float32(rng.random((1, 16, 16, 1)) < 0.3)
    expected, actual = (standardize_exposure(x, hidden) for x in (image, np.where(hidden, 1, image / 3)))
    np.testing.assert_allclose(actual * (1 - hidden), expected * (1 - hidden), atol=0.01)
    assert np.isfinite(standardize_exposure(0 * image, np.ones_like(hidden))).all()
