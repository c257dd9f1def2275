"""The tools and views of the page in Chromium, checked against screenshots and the saved file."""

import threading

import numpy as np
import pytest
from editor_tools import (
    CAR,
    CAR_BOX,
    CLONED_SIGN_BOX,
    LAYOUT_COLORS,
    PREDICTED_WINDOW_BOX,
    SIGN,
    SIGN_BOX,
    TREE,
    TREE_BOXES,
    VARIANT_COLORS,
    WALL,
    fill_with_colors,
    get_center,
    write_scene,
)
from PIL import Image
from playwright.sync_api import expect

from threegan_jax import classes
from threegan_jax.editor.cancellation import CancelledError
from threegan_jax.inference import inpainting
from threegan_jax.inference.masks.grids import limit_shape

FILL = VARIANT_COLORS[0]
WINDOW, DOOR = LAYOUT_COLORS[classes.WINDOW], LAYOUT_COLORS[classes.DOOR]
LARGE_TREE_POINT, WALL_POINT = (170, 290), (150, 60)
SMALL_TREE_POINT, CAR_POINT = get_center(TREE_BOXES[1]), get_center(CAR_BOX)


@pytest.fixture
def editor(tmp_path, start_editor):
    write_scene(tmp_path, "a.png")
    editor = start_editor()
    editor.wait_until_filled()
    return editor


def assert_colors(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=8)


def assert_result(editor, colors_by_point):
    editor.wait_until_filled()
    assert_colors(editor.get_screen_colors(*colors_by_point, pane="result"), list(colors_by_point.values()))


def test_brushes_change_mask_and_fill_with_undo_and_redo(editor, tmp_path):
    masked, unmasked = editor.get_screen_colors(LARGE_TREE_POINT, CAR_POINT)
    assert masked[0] > TREE[0] + 60  # the red overlay
    assert_colors(unmasked, CAR)
    assert_result(editor, {LARGE_TREE_POINT: FILL, WALL_POINT: WALL})

    editor.drag_mouse((100, 60), (200, 60))
    editor.click_button("Keep")
    editor.drag_mouse(LARGE_TREE_POINT, pane="result")
    assert_result(editor, {LARGE_TREE_POINT: TREE, WALL_POINT: FILL})
    editor.page.keyboard.press("Control+z")
    editor.click_button("Undo")
    assert_result(editor, {LARGE_TREE_POINT: FILL, WALL_POINT: WALL})
    expect(editor.page.get_by_role("button", name="Undo")).to_be_disabled()
    editor.page.keyboard.press("Control+Shift+z")
    editor.page.keyboard.press("Control+y")
    editor.page.keyboard.press("c")
    editor.drag_mouse((200, 60))
    assert_result(editor, {LARGE_TREE_POINT: TREE, WALL_POINT: FILL, (200, 60): WALL})

    editor.save_photo()
    with Image.open(tmp_path / "out/a.png") as saved:
        assert [saved.getpixel(point) for point in (LARGE_TREE_POINT, WALL_POINT, (200, 60))] == [
            TREE,
            FILL,
            WALL,
        ]
    editor.click_button("Reset")
    assert_result(editor, {LARGE_TREE_POINT: FILL, WALL_POINT: WALL})


def test_click_keeps_whole_object_and_removes_it_again(editor):
    corners = [(315, 265), (385, 395)]
    editor.click_button("Objects")
    editor.drag_mouse(SMALL_TREE_POINT)
    assert_result(editor, dict.fromkeys(corners, TREE) | {LARGE_TREE_POINT: FILL})
    editor.drag_mouse(SMALL_TREE_POINT)
    assert_result(editor, dict.fromkeys(corners, FILL))


def test_click_removes_object_that_was_not_selected(tmp_path, arguments, start_editor):
    write_scene(tmp_path, "a.png")
    arguments += ["--remove", "other"]
    editor = start_editor()
    assert_result(editor, {SMALL_TREE_POINT: TREE, CAR_POINT: FILL})
    editor.page.keyboard.press("o")
    editor.drag_mouse(SMALL_TREE_POINT)
    assert_result(editor, {(315, 265): FILL, (385, 395): FILL, LARGE_TREE_POINT: TREE})


def test_avoided_pixels_stay_and_are_not_copied(editor):
    sign, clone = get_center(SIGN_BOX), get_center(CLONED_SIGN_BOX)
    assert_result(editor, {clone: SIGN})
    editor.page.keyboard.press("a")
    for _ in range(3):
        editor.page.keyboard.press("]")
    editor.drag_mouse(sign)
    assert_result(editor, {sign: SIGN, clone: FILL})


def test_openings_are_drawn_moved_resized_and_deleted(editor):
    predicted = get_center(PREDICTED_WINDOW_BOX)
    editor.click_button("Door")
    assert editor.get_opening_boxes(".opening:not(.drawn)") == [list(PREDICTED_WINDOW_BOX)]
    editor.drag_mouse((80, 320), (120, 390))
    editor.drag_mouse(predicted, (predicted[0] + 80, predicted[1]))
    assert_result(editor, {(100, 350): DOOR, predicted: FILL, (190, 200): WINDOW, (190, 250): FILL})
    editor.drag_mouse((210, 230), (210, 270))  # a corner of the selected box
    assert_result(editor, {(190, 250): WINDOW})
    expected_boxes = [[170, 170, 210, 270], [80, 320, 120, 390]]
    np.testing.assert_allclose(editor.get_opening_boxes(), expected_boxes, atol=2)

    editor.drag_mouse((190, 200))
    editor.page.keyboard.press("Delete")
    editor.page.keyboard.press("w")
    editor.drag_mouse((370, 340), (330, 290))
    assert_result(editor, {(190, 200): FILL, (100, 350): DOOR, (350, 315): WINDOW})


def test_variants_fill_on_request_and_show_progress(editor, monkeypatch):
    editor.click_button("Try another")
    assert_result(editor, {LARGE_TREE_POINT: VARIANT_COLORS[1]})
    may_fill = threading.Event()

    def fill_when_released(*arguments, **options):
        assert may_fill.wait(timeout=120)
        return fill_with_colors(*arguments, **options)

    monkeypatch.setattr(inpainting, "fill", fill_when_released)
    editor.page.get_by_label("Auto").uncheck()
    editor.page.keyboard.press("v")
    expect(editor.page.locator("#variant")).to_have_text("Variant 2")
    expect(editor.page.locator("#result-caption")).to_have_text("After: out of date")
    expect(editor.page.locator("#progress")).to_be_hidden()
    editor.click_button("Fill")
    expect(editor.page.locator("#progress")).to_contain_text("Filling")
    may_fill.set()
    assert_result(editor, {LARGE_TREE_POINT: VARIANT_COLORS[2]})
    editor.page.keyboard.press("Shift+V")
    assert_result(editor, {LARGE_TREE_POINT: VARIANT_COLORS[1]})


def test_edit_cancels_running_fill(editor, monkeypatch):
    has_started, was_cancelled = threading.Event(), threading.Event()

    def fill_until_cancelled(canvas, model, *, variant, **options):
        try:
            while variant == 1 and not was_cancelled.wait(timeout=0.01):
                has_started.set()
                limit_shape((1, 1), 1)  # any call into the inference package
        except CancelledError:
            was_cancelled.set()
            raise
        return fill_with_colors(canvas, model, variant=variant, **options)

    monkeypatch.setattr(inpainting, "fill", fill_until_cancelled)
    editor.page.keyboard.press("v")
    assert has_started.wait(timeout=60)
    editor.page.keyboard.press("v")
    assert was_cancelled.wait(timeout=60)
    assert_result(editor, {LARGE_TREE_POINT: VARIANT_COLORS[2]})
    expect(editor.page.get_by_role("alert")).to_be_hidden()


def test_compare_view_divides_before_and_after(editor):
    points = LARGE_TREE_POINT, SMALL_TREE_POINT
    editor.click_button("Compare")
    assert_colors(editor.get_screen_colors(*points), [TREE, FILL])
    editor.drag_mouse((300, 200), (440, 200))  # the divider
    assert_colors(editor.get_screen_colors(*points), [TREE, TREE])
    editor.page.keyboard.press("3")
    assert_colors(editor.get_screen_colors(*points), [FILL, FILL])
    editor.page.keyboard.down("x")
    assert_colors(editor.get_screen_colors(*points), [TREE, TREE])
    editor.page.keyboard.up("x")
    editor.page.keyboard.press("?")
    expect(editor.page.get_by_role("dialog")).to_contain_text("Ctrl+Z")


def test_zoom_pan_and_draft_on_24_megapixels(tmp_path, start_editor):
    path = write_scene(tmp_path, "large.tif", scale=10)
    with Image.open(path) as image:
        pixels = np.array(image)
    pixels[1000:1040, 3000:3040:2] = 0  # stripes that only the full resolution shows
    Image.fromarray(pixels).save(path)
    editor = start_editor()
    # The caption is transient, so it is polled on every frame.
    editor.page.wait_for_function(
        "() => document.querySelector('#result-caption').textContent === 'After: draft'"
    )
    anchor = editor.convert_to_screen((3020, 1020))
    editor.page.mouse.move(*anchor)
    for _ in range(10):
        editor.page.mouse.wheel(0, -200)
    expect(editor.page.locator("#photo-pane .content")).to_contain_class("magnified")
    np.testing.assert_allclose(editor.convert_to_screen((3020, 1020)), anchor, atol=60)

    start = editor.convert_to_screen((3020, 1020))
    editor.page.keyboard.down("Space")
    editor.drag_mouse((3020, 1020), (3010, 1030))
    editor.page.keyboard.up("Space")
    assert editor.convert_to_screen((3020, 1020))[0] < start[0] - 30
    expect(editor.page.locator("#photo-pane .layer.photo img")).to_have_count(2)
    assert_colors(editor.get_screen_colors((3020.5, 1020.5), (3021.5, 1020.5)), [(0, 0, 0), WALL])
    assert not list(tmp_path.glob("out-edits/*"))  # panning drew no stroke
    editor.page.keyboard.press("0")
    editor.wait_until_filled()
    assert_colors(editor.get_screen_colors((1700, 2900), pane="result"), [FILL])
