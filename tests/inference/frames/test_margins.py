import cv2
import numpy as np
import pytest

from threegan_jax import inpaint
from threegan_jax.datasets import procedural
from threegan_jax.inference.frames.margins import find_margin
from threegan_jax.inference.snapshot import make_prior_model


def make_rectified_photo(level, side=256):
    """A façade in a blank margin, the margin, and a hole across their border."""
    corners = np.int32(np.array([[0.05, 0], [1, 0.15], [0.85, 1], [0.25, 1]]) * side)
    margin = cv2.fillConvexPoly(np.zeros((side, side), np.uint8), corners, 1) == 0
    wall = cv2.resize(procedural.draw_facade(3, 256, 256)[0], (side, side))
    hole = np.zeros((side, side), bool)
    hole[side // 2 : side * 7 // 8, : side // 2] = True
    return np.where(margin[..., None], np.uint8(level), wall), margin, hole


@pytest.mark.parametrize(("level", "side"), [(0, 256), (128, 256), (128, 2000)])
def test_a_margin_is_found_in_a_jpeg_and_under_the_hole(level, side):
    photo, margin, hole = make_rectified_photo(level, side)
    photo = cv2.imdecode(cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], cv2.IMREAD_COLOR)
    found = find_margin(photo * ~hole[..., None], ~hole)
    assert found.level == level
    assert np.mean(found.make_mask(margin.shape) != margin) < 0.015


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_margin_is_continued_and_not_copied(dtype):
    photo, margin, hole = make_rectified_photo(0)
    photo = photo.astype(dtype) * (np.iinfo(dtype).max // 255)
    result = inpaint(photo, hole, model=make_prior_model()).image
    np.testing.assert_array_equal(result[~hole], photo[~hole])
    assert np.mean(result.any(-1)[hole] == margin[hole]) < 0.02
    wall = hole & ~margin
    assert result[wall].mean() == pytest.approx(photo[wall].mean(), rel=0.1)


def test_a_hole_within_the_margin_becomes_margin():
    photo, _, _ = make_rectified_photo(128)
    hole = np.zeros(photo.shape[:2], bool)
    hole[200:230, 5:25] = True
    result = inpaint(photo * ~hole[..., None], hole, model=make_prior_model())
    np.testing.assert_array_equal(result.image, photo)


def test_a_masked_margin_is_filled_with_wall():
    photo, margin, _ = make_rectified_photo(0)
    assert inpaint(photo, margin, model=make_prior_model()).image[margin].any(-1).mean() > 0.99


def test_flat_grey_paint_is_no_margin():
    drawing = np.full((256, 256, 3), 128, np.uint8)
    windows = (np.arange(256) % 40 < 30) & (np.arange(256) // 40 % 6 > 0)
    drawing[np.ix_(windows, windows)] = 30, 60, 90
    assert find_margin(drawing, np.ones((256, 256), bool)) is None


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (64, 64)])
def test_a_blank_photo_has_no_margin(shape):
    assert find_margin(np.zeros((*shape, 3), np.uint8), np.ones(shape, bool)) is None
