import itertools

import jax
import numpy as np
import pytest
import scipy.ndimage
import skimage

from threegan_jax import classes
from threegan_jax.stages.edgeconnect import detect_photo_edges
from threegan_jax.stages.paper import detect_label_edges, fill_unlabelled


def detect(detector, *images):
    return np.asarray(jax.jit(detector)(*(np.float32(x)[..., None] for x in images)))[..., 0] > 0


@pytest.fixture(scope="module")
def photo():
    return skimage.color.rgb2gray(skimage.data.astronaut())[::2, 32:480:2]


@pytest.fixture(scope="module")
def hole(photo):
    rows, columns = np.indices(photo.shape)
    return np.hypot(rows - 100, columns - 90) < 45


@pytest.mark.parametrize("masked", [False, True])
def test_canny_matches_scikit_image(photo, hole, masked):
    hidden = hole & masked
    expected = skimage.feature.canny(photo, sigma=2, mask=~hidden)
    found = detect(detect_photo_edges, photo[None], hidden[None])[0]
    assert expected.sum() > 2000
    assert (found != expected).sum() <= 0.005 * expected.sum()  # only ties are broken otherwise


def test_canny_ignores_hidden_pixels_and_the_hole_boundary(photo, hole):
    images = np.stack([photo, np.where(hole, np.nan, photo), np.where(hole, 0, 0.8)])
    whole, with_nan, flat = detect(detect_photo_edges, images, np.stack([hole] * 3))
    np.testing.assert_array_equal(whole, with_nan)
    assert not whole[scipy.ndimage.binary_dilation(hole, np.ones((3, 3)))].any()
    assert not flat.any()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("inside", "edges"), [(slice(12, 24), [11]), (slice(10, 13), [9, 13])])
def test_every_pair_of_classes_gives_thin_edges(inside, edges, transposed):
    pairs = list(itertools.permutations(range(classes.COUNT), 2))
    ids = np.empty((len(pairs), 24, 24))
    for image, (around, within) in zip(ids, pairs, strict=True):
        image[:] = around
        image[:, inside] = within
    axes = (0, 2, 1) if transposed else (0, 1, 2)
    found = detect(detect_label_edges, ids.transpose(axes) / 7).transpose(axes)
    expected = np.zeros_like(found)
    expected[:, 1:-1, edges] = True
    np.testing.assert_array_equal(found, expected)


def test_unlabelled_pixels_take_a_nearest_class():
    random = np.random.default_rng(0)
    ids = np.where(random.random((20, 31)) < 0.03, random.integers(8, size=(20, 31)), 255).astype(np.uint8)
    filled, blank = np.asarray(jax.jit(fill_unlabelled)(np.stack([ids, np.full_like(ids, 255)])))
    distances = np.stack([scipy.ndimage.distance_transform_edt(ids != c) for c in range(8)])
    distances[~np.isin(range(8), ids)] = np.inf
    np.testing.assert_array_equal(filled, distances.argmin(0))
    assert (blank == classes.WALL).all()
