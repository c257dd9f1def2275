"""The options of `fill`, with the shipped model on a synthetic street view."""

import numpy as np
import pytest

from threegan_jax import classes
from threegan_jax.inference.filling import fill
from threegan_jax.inference.frames.canvas import make_canvas
from threegan_jax.inference.snapshot import load_model

ROWS, COLUMNS = np.indices((256, 256))
HOLE = (ROWS >= 30) & (ROWS < 200) & (COLUMNS >= 60) & (COLUMNS < 200)
WINDOWS = (ROWS % 48 >= 20) & (COLUMNS % 40 >= 20)
LABELS = np.select([ROWS < 48, WINDOWS], [classes.SKY, classes.WINDOW], classes.WALL).astype(np.uint8)
COLORS = np.zeros((classes.COUNT, 3))
COLORS[[classes.WALL, classes.WINDOW, classes.SKY]] = (190, 150, 110), (50, 50, 50), (110, 170, 240)
NOISE = np.random.default_rng(0).normal(0, 4, (256, 256, 1))
PHOTO = (COLORS[LABELS] + NOISE).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def run_fill():
    model = load_model(None)

    def run(photo=PHOTO, labels=LABELS, layout=None, hole=HOLE, **options):
        canvas = make_canvas(photo, hole, hole | (labels == classes.VEGETATION), labels, layout)
        steps = fill(canvas, model, **options)
        return canvas.image.astype(int), steps

    return run


@pytest.fixture(scope="module")
def default(run_fill):
    return run_fill()


def is_blue(image):
    return image[..., 2] > image[..., 0] + 40


def test_fill_draws_sky_only_above_the_skyline(default):
    image, steps = default
    assert is_blue(image)[HOLE & (ROWS < 44)].mean() > 0.9
    assert not is_blue(image)[ROWS > 56].any()
    assert steps.notes == []


def test_variant_is_deterministic_and_differs_from_the_default(run_fill, default):
    first, second = (run_fill(variant=1)[0] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert (first != default[0])[HOLE].mean() > 0.3
    assert np.abs(first - PHOTO)[HOLE].mean() < 15


def test_wall_draws_no_sky_and_preserves_the_visible_sky(run_fill):
    image, steps = run_fill(wall=True)
    assert not is_blue(image)[HOLE].any() and np.isin(steps.labels[HOLE], classes.BUILDING).all()
    np.testing.assert_array_equal(image[~HOLE], PHOTO[~HOLE])


def test_wall_copies_a_wall_that_is_mislabelled_as_other(run_fill):
    image, _ = run_fill(labels=np.where(LABELS == classes.WALL, classes.OTHER, LABELS), wall=True)
    assert np.abs(image - PHOTO)[HOLE & (ROWS > 60)].mean() < 15


def test_fill_and_confidence_do_not_depend_on_brightness(run_fill, default):
    image, steps = run_fill(np.rint(PHOTO / 3).astype(np.uint8))
    assert np.abs(3 * image - default[0])[HOLE].mean() < 4
    assert steps.confidence == pytest.approx(default[1].confidence, abs=0.05)


def test_foliage_next_to_the_hole_lowers_the_confidence(run_fill, default):
    foliage = (ROWS >= 200) | ((COLUMNS >= 200) & (COLUMNS < 215))
    _, steps = run_fill(labels=np.where(foliage, np.uint8(classes.VEGETATION), LABELS))
    assert steps.confidence < 0.8 * default[1].confidence


def test_a_fill_without_context_gets_a_note(run_fill):
    _, steps = run_fill(hole=np.ones_like(HOLE))
    assert any("poor" in note for note in steps.notes)


def test_an_unedited_layout_changes_nothing(run_fill, default):
    np.testing.assert_array_equal(run_fill(layout=default[1].labels)[0], default[0])


def test_a_layout_edit_changes_the_fill_only_nearby(run_fill, default):
    window = (ROWS >= 116) & (ROWS < 144) & (COLUMNS >= 100) & (COLUMNS < 120)
    image, _ = run_fill(layout=np.where(window, np.uint8(classes.WALL), default[1].labels))
    assert default[0][window].mean() < 80 and image[window].mean() > 120
    distant = np.hypot(ROWS - 130, COLUMNS - 110) > 55
    np.testing.assert_array_equal(image[distant], default[0][distant])


@pytest.mark.parametrize("kind", [classes.DOOR, classes.RAILING])
def test_a_layout_adds_an_element_that_is_visible_elsewhere(run_fill, default, kind):
    example = (ROWS >= 212) & (ROWS < 240) & (COLUMNS >= 3) & (COLUMNS < 17)
    added = np.roll(example, (-96, 120), (0, 1))
    photo, labels = np.where(example[..., None], np.uint8([200, 20, 20]), PHOTO), LABELS.copy()
    labels[example] = kind
    image, _ = run_fill(photo, labels, np.where(added, kind, classes.UNLABELLED).astype(np.uint8))
    assert image[added][:, 1].mean() < 60 and image[added][:, 0].mean() > 150
