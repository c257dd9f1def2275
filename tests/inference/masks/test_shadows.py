import numpy as np
from segmenter_tools import make_disk, render_ids

from threegan_jax import find_objects
from threegan_jax.classes import VEGETATION, WALL
from threegan_jax.inference.snapshot import make_prior_model


def test_tree_shadow_is_unusable_and_a_rectangular_shadow_is_not():
    labels = np.full((300, 300), WALL, np.uint8)
    labels[make_disk(labels.shape, 150, 150, 50)] = VEGETATION
    shadow = make_disk(labels.shape, 160, 205, 30) | make_disk(labels.shape, 195, 190, 22)
    balcony = np.zeros_like(shadow)
    balcony[120:150, 50:92] = True
    image = render_ids(labels)
    image[(shadow | balcony) & (labels == WALL)] = 100, 95, 90
    unusable = find_objects(image, labels=labels, model=make_prior_model()).find_unusable()
    assert unusable[shadow].mean() > 0.98
    assert not unusable[balcony].any()
