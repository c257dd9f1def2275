import numpy as np

from threegan_jax import classes
from threegan_jax.editor.openings import Opening, find_predicted_openings, remove_overridden


def test_find_predicted_openings_returns_masked_regions_in_photo_pixels():
    labels, mask = np.full((200, 300), classes.WALL, np.uint8), np.zeros((200, 300), bool)
    mask[:, 100:150] = True
    labels[20:60, 90:120] = classes.DOOR  # mostly masked
    labels[20:60, 200:230] = classes.WINDOW  # visible
    labels[80, 100:150] = classes.WINDOW  # too thin
    labels[150:190] = classes.WINDOW  # mostly visible, with a large masked part
    assert find_predicted_openings(labels, mask, (400, 600)) == [
        Opening("window", (200, 300, 300, 380), is_drawn=False),
        Opening("door", (180, 40, 240, 120), is_drawn=False),
    ]


def test_remove_overridden_drops_boxes_under_layout():
    openings = [Opening("window", (left, 0, left + 10, 10), is_drawn=False) for left in (0, 20)]
    layout = np.full((10, 30), classes.UNLABELLED, np.uint8)
    layout[:, :21] = classes.WALL
    assert remove_overridden(openings, layout) == openings[1:]
