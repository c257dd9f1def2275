import numpy as np
import pytest
from scipy import ndimage

from threegan_jax.inference.masks import grids


@pytest.mark.parametrize("radius", [0, 1, 7, 30, 10**9])
def test_dilate_disk_matches_scipy_across_strips(radius, monkeypatch):
    monkeypatch.setattr(grids, "STRIP_PIXELS", 500)
    mask = np.random.default_rng(radius).random((150, 90)) < 0.001
    np.testing.assert_array_equal(
        grids.dilate_disk(mask, radius), ndimage.distance_transform_edt(~mask) <= radius
    )


def test_propagate_ids_assigns_the_nearest_id():
    ids = np.int32([[0, 7, 0, 0, 0, 0, 3, 0]])
    np.testing.assert_array_equal(grids.propagate_ids(ids), [[7, 7, 7, 7, 3, 3, 3, 3]])
