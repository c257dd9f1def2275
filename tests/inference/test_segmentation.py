import numpy as np
import pytest
from segmenter_tools import TINY_SEGMENTER, make_random_model

from threegan_jax import InputError, classes, segment
from threegan_jax.classes import UNLABELLED, VEGETATION, WINDOW
from threegan_jax.datasets import procedural
from threegan_jax.inference import segmentation
from threegan_jax.inference.snapshot import make_prior_model


@pytest.fixture(scope="module")
def model():
    architecture = TINY_SEGMENTER | {"objects": True, "normalize_exposure": True}
    return make_random_model({"segmenter": architecture}, scale=1)


@pytest.mark.parametrize("shape", [(256, 256), (100, 70), (420, 333)])
def test_segmenter_does_not_read_masked_pixels(model, shape):
    image, mask = procedural.draw_facade(0, *shape)[0], procedural.draw_tree(0, *shape)[..., 3] > 127
    np.testing.assert_array_equal(segment(image, mask, model=model) == UNLABELLED, mask)
    expected = segmentation.predict_probabilities(image, mask, model)
    np.testing.assert_allclose(expected[..., classes.COUNT :].sum(-1), 1, atol=1e-4)
    image[mask] = np.random.default_rng(0).integers(0, 256, (mask.sum(), 3))
    np.testing.assert_array_equal(segmentation.predict_probabilities(image, mask, model), expected)
    assert not np.array_equal(segmentation.predict_probabilities(255 - image, mask, model), expected)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (257, 31)])
def test_segment_supports_any_shape_and_bit_depth(model, shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    labels = segment(image, model=model)
    assert (labels.shape, labels.dtype) == (shape, np.uint8) and labels.max() < classes.COUNT
    assert (segment(image * np.uint16(257), model=model) == labels).mean() > 0.9


def test_tiles_are_blended_at_their_offsets(monkeypatch, model):
    def predict_from_color(_, image, hidden):
        return np.eye(classes.COUNT + classes.OBJECT_COUNT)[np.rint(image[..., 0] * 7).astype(int)]

    monkeypatch.setattr(segmentation, "_predict_tile", predict_from_color)
    monkeypatch.setattr(segmentation.trace_cache, "call", lambda function, *arguments: function(*arguments))
    expected = np.random.default_rng(0).integers(0, 8, (4, 11), np.uint8).repeat(64, 0).repeat(64, 1)
    np.testing.assert_array_equal(segment(np.dstack([expected * 36] * 3), model=model), expected)


def test_uncertain_vegetation_requires_a_confident_seed():
    probabilities = np.zeros((100, 100, classes.COUNT), np.float32)
    probabilities[10:40, 10:40, VEGETATION] = probabilities[60:90, 60:90, VEGETATION] = 0.6
    probabilities[20:30, 20:30, VEGETATION] = 0.99
    probabilities[..., WINDOW] = 1 - probabilities[..., VEGETATION]
    expected = np.full((100, 100), WINDOW)
    expected[10:40, 10:40] = VEGETATION
    np.testing.assert_array_equal(segmentation.decode_probabilities(probabilities, (100, 100)), expected)


def test_segment_rejects_a_model_without_a_segmenter():
    with pytest.raises(InputError, match="no segmenter"):
        segment(np.zeros((8, 8, 3), np.uint8), model=make_prior_model())


def test_wall_mode_removes_haze_for_a_segmenter_trained_without_it(model):
    image = np.uint16(procedural.draw_facade(0, 256, 256)[0]) * 257
    hazy = image // 2 + np.uint16([10000, 15000, 25000])
    differences = [
        np.abs(
            np.subtract(*(segmentation.predict_probabilities(x, None, model, wall) for x in (image, hazy)))
        ).mean()
        for wall in (False, True)
    ]
    assert differences[1] < 0.05 * differences[0]
