"""The shipped segmenter, through the API, on images that it was not trained on."""

import numpy as np
import pytest

from threegan_jax import classes
from threegan_jax.datasets import procedural
from threegan_jax.datasets.preparation.discovery import Labelling, find_items
from threegan_jax.datasets.samples import get_split
from threegan_jax.inference.inpainting import inpaint
from threegan_jax.inference.masks.detection import find_objects
from threegan_jax.inference.segmentation import segment


@pytest.mark.parametrize("seed", [0, 1, 4], ids=["leafy", "another", "bare"])
def test_a_tree_is_found_and_removed(seed):
    scene = procedural.make_occluded_facade(seed, 256, 256)
    result = inpaint(scene.photo)
    assert result.mask[scene.mask].mean() > 0.9
    before, after = (np.abs(x / 255 - scene.truth / 255).mean() for x in (scene.photo, result.image))
    assert after < before


@pytest.mark.parametrize("tint", [(1, 1, 1), (0.45, 0.8, 0.35)], ids=["plain", "green"])
def test_a_facade_with_no_tree_is_unchanged(tint):
    for seed in range(4):
        photo = np.uint8(procedural.draw_facade(seed, 256, 256)[0] * tint)
        result = inpaint(photo)
        assert np.array_equal(result.image, photo)
        assert "nothing to remove" in result.notes[0]


def test_border_of_a_tree_shaped_hole_keeps_its_labels():
    for seed in range(4):
        scene = procedural.make_occluded_facade(seed, 256, 256)
        labels = segment(scene.photo, scene.mask)
        assert (find_objects(scene.photo, scene.mask).find_unusable() & ~scene.mask).mean() < 0.01
        assert (labels == segment(scene.truth))[~scene.mask].mean() > 0.85


@pytest.mark.parametrize(("name", "class_id"), [("etrims", classes.VEGETATION), ("ecp", classes.WINDOW)])
def test_labels_agree_with_a_real_set(real_data, name, class_id):
    samples = [x.load() for x in find_items(real_data(name), Labelling()) if get_split(x.stem) == "test"]
    found = np.concatenate([segment(x.image).ravel() for x in samples]) == class_id
    truth = np.concatenate([x.labels.ravel() for x in samples]) == class_id
    assert (found & truth).sum() / (found | truth).sum() > 0.6
