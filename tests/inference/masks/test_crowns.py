import numpy as np
from segmenter_tools import make_disk

from threegan_jax.inference.masks.crowns import split_crowns

SHAPE = 200, 300


def test_touching_crowns_of_different_colors_are_split():
    left, right = make_disk(SHAPE, 100, 100, 60), make_disk(SHAPE, 100, 200, 60)
    image = np.random.default_rng(0).uniform(0, 0.1, (*SHAPE, 3)).astype(np.float32)
    image += np.where(right[..., None], np.float32([0.5, 0.2, 0.1]), np.float32([0.1, 0.4, 0.1]))
    crowns = split_crowns(image, left | right)
    np.testing.assert_array_equal(crowns > 0, left | right)
    assert crowns[100, 100] != crowns[100, 200]
    assert (crowns[left & ~right] == crowns[100, 100]).mean() > 0.97
    assert (crowns[right] == crowns[100, 200]).mean() > 0.97


def test_trunk_and_nearby_fragment_join_their_crown():
    tree = make_disk(SHAPE, 70, 100, 50) | make_disk(SHAPE, 70, 157, 3)
    image = np.full((*SHAPE, 3), (0.1, 0.4, 0.1), np.float32)
    tree[120:190, 98:102], image[120:] = True, (0.3, 0.2, 0.1)
    distant = make_disk(SHAPE, 30, 270, 3)
    crowns = split_crowns(image, tree | distant)
    np.testing.assert_array_equal(crowns == crowns[70, 100], tree)
    assert crowns.max() == 2
