"""Frames, the full-size render, rectification and layouts, on walls whose hidden part is known exactly."""

import cv2
import numpy as np
import pytest

from threegan_jax import classes, inpaint
from threegan_jax.inference import chain
from threegan_jax.inference.filling import fill
from threegan_jax.inference.frames.canvas import make_canvas, sample_view
from threegan_jax.inference.frames.planning import plan_frames
from threegan_jax.inference.frames.rectification import rectify_frame
from threegan_jax.inference.geometry import transform_points
from threegan_jax.inference.snapshot import make_prior_model
from threegan_jax.scene import mask_inputs

PRIOR = make_prior_model()


def make_wall(side, period):
    """Dark windows with thin bars. The period is no whole number of frame pixels."""
    y, x = np.indices((side, side)) % period / period
    window = (np.abs(x - 0.5) < 0.17) & (np.abs(y - 0.5) < 0.28)
    bars = (np.abs(x - 0.5) < 0.015) | (np.abs(y - 0.4) < 0.015)
    photo = np.where((window & ~bars)[..., None], (40, 50, 70), (200, 180, 150)).astype(np.uint8)
    return photo, np.where(window, classes.WINDOW, classes.WALL).astype(np.uint8)


def make_disc(shape, radius):
    y, x = np.indices(shape)
    return np.hypot(y - shape[0] / 2, x - shape[1] / 2) < radius


def run_fill(photo, hole, **options):
    canvas = make_canvas(photo, hole, hole, None, None)
    fill(canvas, PRIOR, **options)
    return canvas.image


def compute_error(result, truth, where):
    return np.abs(result.astype(int) - truth)[where].mean()


def make_oblique_wall():
    square = np.float32([(0, 0), (1000, 0), (1000, 1000), (0, 1000)])
    to_photo = cv2.getPerspectiveTransform(
        square, np.float32([(-30, -190), (560, -20), (580, 520), (-60, 640)])
    )
    return cv2.warpPerspective(cv2.blur(make_wall(1000, 110)[0], (2, 2)), to_photo, (512, 512)), to_photo


@pytest.mark.parametrize("seed", range(20))
def test_frames_cover_any_hole_with_one_shape(seed):
    random = np.random.default_rng(seed)
    shape = np.exp(random.uniform(0, 8, 2)).astype(int)
    hole = random.random(shape) < 10 ** random.uniform(-6, 0)
    hole[tuple(random.integers(shape))] = True
    frames = plan_frames(hole)
    for frame in frames:
        hole[frame.core.slices] = False
    assert not hole.any() and len(frames) <= 70
    assert len({frame.shape for frame in frames}) == 1 and frames[0].shape in [
        (256, 256),
        (256, 384),
        (384, 256),
    ]


def test_small_holes_in_a_large_photo_get_close_frames():
    hole = np.zeros((3000, 4000), bool)
    hole[100:120, 200:220] = hole[2500:2520, 3000:3020] = True
    scales = [frame.scale for frame in plan_frames(hole)]
    assert len(scales) == 2 and max(scales) < 3000 / 256 / 2


def test_most_small_mask_edits_keep_the_frame():
    hole, bounds = np.zeros((1500, 2000), bool), set()
    for width in range(200, 240, 4):
        hole[600:750, 900 : 900 + width] = True
        bounds.add(plan_frames(hole)[0].bounds)
    assert len(bounds) <= 2


def test_raw_holds_the_network_output_inside_the_frames_only():
    (photo, _), hole = make_wall(900, 203), make_disc((900, 900), 60)
    raw = inpaint(photo, hole, model=PRIOR).raw
    assert (
        compute_error(raw, photo, hole) < 15
        and 0 < compute_error(raw, photo, make_disc(hole.shape, 150) & ~hole) < 15
    )
    np.testing.assert_array_equal(raw[:100], photo[:100])


def test_a_photo_of_the_frame_size_is_not_resampled():
    photo, hole = make_wall(256, 45)[0], make_disc((256, 256), 60)
    photo[:16] = 255  # so that exposure normalisation is the identity
    expected = chain.run_chain(
        PRIOR, mask_inputs(photo[None] / np.float32(255), hole[None, ..., None])
    ).image[0]
    np.testing.assert_array_equal(
        inpaint(photo, hole, model=PRIOR).image, np.rint(np.asarray(expected) * 255)
    )


def test_a_periodic_wall_is_rendered_sharp_and_aligned():
    photo, hole = make_wall(1400, 203)[0], make_disc((1400, 1400), 330)
    rendered = compute_error(run_fill(photo, hole), photo, hole)
    assert rendered < 1.5 and rendered < compute_error(run_fill(photo, hole, render=False), photo, hole) / 3


@pytest.mark.parametrize("radius", [150, 520])
def test_the_fill_is_as_grainy_as_the_wall_and_has_no_seam(radius):
    hole = make_disc((1000, 1000), radius)
    light = np.linspace(100, 160, 1000)[:, None, None]
    photo = np.rint(light + np.random.default_rng(0).normal(0, 6, (1000, 1000, 3))).astype(np.uint8)
    result = run_fill(photo, hole).astype(int)
    inside = hole[:, 1:] & hole[:, :-1]
    assert np.diff(result, axis=1)[inside].std() / np.diff(photo.astype(int), axis=1).std() == pytest.approx(
        1, abs=0.15
    )
    rim = hole & ~make_disc(hole.shape, radius - 4)
    assert np.abs(cv2.blur((result - light)[..., 0], (9, 9)))[rim].mean() < 1.5


def test_a_mask_of_isolated_pixels_leaves_no_noise():
    photo, hole = make_wall(1000, 150)[0], np.random.default_rng(0).random((1000, 1000)) < 0.2
    flat = cv2.morphologyEx(photo[..., 0], cv2.MORPH_GRADIENT, np.ones((25, 25))) == 0
    result = run_fill(photo, hole)
    assert compute_error(result, photo, hole & flat) < 0.5 and compute_error(result, photo, hole) < 5


def test_a_long_hole_is_filled_across_frames():
    photo, hole = np.tile(make_wall(400, 100)[0], (1, 5, 1)), np.zeros((400, 2000), bool)
    hole[140:260, 50:1950] = True
    assert len(plan_frames(hole)) > 2
    assert compute_error(run_fill(photo, hole), photo, hole) < 3


def test_the_rectified_frame_is_parallel_to_the_wall():
    (photo, to_photo), hole = make_oblique_wall(), make_disc((512, 512), 110)
    view = sample_view(make_canvas(photo, hole, hole, None, None), *plan_frames(hole))
    frame = rectify_frame(view.frame, view.image, view.hidden, view.hole)
    a, b, c, d = transform_points(
        np.linalg.inv(to_photo) @ frame.matrix, np.array([(0, 0), (255, 0), (255, 255), (0, 255)])
    )
    np.testing.assert_allclose([a[1], d[1], a[0], b[0]], [b[1], c[1], d[0], c[0]], atol=8)


def test_rectifying_helps_an_oblique_wall_and_reads_nothing_hidden():
    photo, hole = make_oblique_wall()[0], make_disc((512, 512), 110)
    result = inpaint(photo, hole, model=PRIOR).image
    assert (
        compute_error(result, photo, hole)
        < compute_error(run_fill(photo, hole, rectify=False), photo, hole) / 2
    )
    np.testing.assert_array_equal(result[~hole], photo[~hole])
    other_lines = np.where(hole[..., None], make_wall(512, 30)[0], photo)
    np.testing.assert_array_equal(inpaint(other_lines, hole, model=PRIOR).image, result)


@pytest.mark.parametrize("side", [256, 900])
def test_a_layout_moves_a_window(side):
    period = side // 5
    (photo, labels), hole = make_wall(side, period), np.zeros((side, side), bool)
    hole[2 * period : 3 * period, 2 * period : 3 * period + period // 4] = True
    old = hole & (labels == classes.WINDOW)
    new = np.roll(old, period // 2 - 2, 1)
    layout = np.where(new, classes.WINDOW, np.where(hole, classes.WALL, labels))
    plain, edited = (inpaint(photo, hole, layout=x, model=PRIOR).image[..., 0] for x in (labels, layout))
    assert plain[old].mean() < 90 and plain[new].mean() > 180
    assert edited[new].mean() < 90 and edited[old].mean() > 180
