import jax
import numpy as np

from threegan_jax.classes import SKY, VEGETATION, WALL
from threegan_jax.datasets.pasted_trees import paste_tree


def test_paste_tree_labels_the_tree_and_copies_no_sky():
    wall, donor = np.full((96, 96, 3), 0.5), np.zeros((96, 96, 3))
    crown = np.hypot(*(np.indices((96, 96)) - 48)) < 24
    donor[..., 2] = 1
    donor[crown] = np.random.default_rng(0).uniform((0.1, 0.3, 0), (0.3, 0.6, 0.2), (crown.sum(), 3))
    paste = jax.jit(jax.vmap(paste_tree, (0, None, None, None, None)))
    keys = jax.random.split(jax.random.key(0), 24)
    pasted = paste(keys, wall, np.uint8(crown * 0), donor, np.uint8(np.where(crown, VEGETATION, SKY)))
    images, labels = map(np.asarray, pasted)
    trees, coloured = labels == VEGETATION, np.ptp(images, axis=-1) > 0.06
    assert set(np.unique(labels)) == {WALL, VEGETATION}
    assert 16 < trees.any((1, 2)).sum() < 24  # the others are shadows and decoys
    assert trees[coloured].mean() > 0.97
    assert coloured[trees].mean() > 0.5
    assert (images[..., 2] > images[..., 1] + 0.1).mean() < 0.001
