import numpy as np
import pytest

import threegan_jax
from threegan_jax.cli import main
from threegan_jax.datasets.procedural import make_occluded_facade
from threegan_jax.inference import snapshot


def test_the_snapshot_is_whole_and_small():
    model = threegan_jax.load_model(snapshot.SHIPPED)  # by its path, it is checked against its architecture
    assert list(model.architectures) == ["segmenter", "edges", "labels", "texture"]
    assert sum(file.stat().length for file in snapshot.SHIPPED.iterdir()) < 20 * 2**20


@pytest.mark.parametrize("seed", [0, 1])
def test_a_photo_alone_loses_its_tree(seed):
    facade = make_occluded_facade(seed, 256, 256)
    result = threegan_jax.inpaint(facade.photo)
    before, after = (np.abs(np.int16(x) - facade.truth).mean() for x in (facade.photo, result.image))
    assert result.mask[facade.mask].mean() > 0.8
    assert after < 0.8 * before
    np.testing.assert_array_equal(result.image[~result.mask], facade.photo[~result.mask])


def test_what_lies_under_a_given_mask_changes_nothing():
    facade = make_occluded_facade(2, 256, 256)
    a, b = (
        threegan_jax.inpaint(photo, facade.mask)
        for photo in (facade.photo, np.where(facade.mask[..., None], np.uint8(255), facade.photo))
    )
    for name in "image", "raw", "labels", "edges":
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))


def test_the_demo_needs_only_its_photo(tmp_path):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    assert {file.stem for file in tmp_path.glob("*.png")} == {
        "photo",
        "mask",
        "edges",
        "labels",
        "result",
        "overview",
    }
