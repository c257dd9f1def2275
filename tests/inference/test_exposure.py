import numpy as np
import pytest

from threegan_jax import classes
from threegan_jax.inference.exposure import WALL_LEVEL, ToneCurve, fit_tone_curve
from threegan_jax.inference.frames.canvas import View


def fit_curve(wall_level, sky_level, hidden=False):
    is_sky = np.arange(16 * 16).reshape(16, 16) < 160
    image = np.where(is_sky, sky_level, wall_level)[..., None].repeat(3, -1)
    labels, mask = np.where(is_sky, classes.SKY, classes.WALL), np.full((16, 16), hidden)
    return fit_tone_curve(View(None, image, mask, mask, labels, labels))


def test_invert_reverses_apply():
    curve, values = ToneCurve(2.0, 3.0), np.linspace(0, 0.5, 50)
    np.testing.assert_allclose(curve.invert(curve.apply(values)), values, atol=1e-6)


def test_fit_tone_curve_raises_a_wall_in_shadow_without_clipping_the_sky():
    wall, sky = fit_curve(0.15, 0.96).apply(np.array([0.15, 0.96]))
    assert wall == pytest.approx(WALL_LEVEL, abs=1e-3) and sky < 1


def test_fit_tone_curve_is_the_identity_for_a_well_exposed_or_hidden_view():
    assert fit_curve(0.5, 1.0) == fit_curve(0.0, 0.0, hidden=True) == ToneCurve()
