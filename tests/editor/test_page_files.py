"""The queue, saving, and the persistence of edits, in Chromium."""

import json
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
from browser_tools import COMPILATION_TIMEOUT_MS, run_editor_process
from editor_tools import TREE, VARIANT_COLORS, load_workspace, write_scene
from PIL import ExifTags, Image
from playwright.sync_api import expect

from threegan_jax import cli
from threegan_jax.datasets.procedural import make_occluded_facade


def test_queue_shows_finished_run_by_confidence(tmp_path, arguments, start_editor):
    for name, scale in {"a.png": 1, "b.png": 2, "corrupt.png": 1}.items():
        write_scene(tmp_path, name, scale)
    (tmp_path / "photos/corrupt.png").write_bytes(b"no image")
    assert cli.main(["inpaint", *arguments]) == 2
    write_scene(tmp_path, "added.png")
    editor = start_editor()
    rows = editor.page.locator("#queue a")
    expect(rows.locator(".name")).to_have_text(["b.png", "a.png", "added.png", "corrupt.png"])
    expect(rows.locator(".state")).to_have_text(["Filled", "Filled", "No output yet", "Failed"])
    expect(rows.locator(".confidence")).to_have_text(["Confidence 0.45", "Confidence 0.90", "", ""])
    expect(rows.locator("img")).to_have_count(3)

    editor.open_photo("corrupt.png")
    expect(editor.page.locator("#placeholder")).to_contain_text("corrupt.png")
    expect(editor.page.get_by_role("button", name="Save")).to_be_disabled()
    editor.page.keyboard.press("ArrowLeft")
    expect(editor.page.locator("#photo-name")).to_have_text("added.png")
    editor.wait_until_filled()
    editor.drag_mouse((150, 60))
    expect(rows.locator(".state").nth(2)).to_have_text("Edited, not saved")
    editor.save_photo()
    expect(rows.locator(".state").nth(2)).to_have_text("Saved")
    records = map(json.loads, (tmp_path / "report.jsonl").read_text().splitlines())
    assert [record["status"] for record in records if record["photo"].endswith("added.png")] == ["filled"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these characters in file names")
def test_file_names_are_text_and_no_other_host_is_contacted(tmp_path, start_editor):
    name = "<b>façade & #1?<img src=x>.png"
    write_scene(tmp_path, name)
    write_scene(tmp_path, "b.png")
    editor = start_editor()
    editor.wait_until_filled()
    editor.save_photo()
    expect(editor.page.locator("#photo-name")).to_have_text(name)
    expect(editor.page.locator("#queue .name").first).to_have_text(name)
    assert editor.page.locator("#queue b, header b, footer b, img[src=x]").count() == 0
    urls = editor.page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert urls and all(url.startswith(editor.url) for url in urls)


def test_save_keeps_metadata_and_protects_other_files(tmp_path, start_editor):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Ada"
    write_scene(tmp_path, "a.jpg", exif=exif, quality=95)
    output = tmp_path / "out/a.jpg"
    output.parent.mkdir()
    output.write_bytes(b"the user's own file")
    editor = start_editor()
    editor.wait_until_filled()
    editor.drag_mouse((150, 60))
    editor.click_button("Save")
    expect(editor.page.get_by_role("alert")).to_contain_text("--overwrite")
    assert output.read_bytes() == b"the user's own file"

    output.unlink()
    editor.save_photo()
    with Image.open(output) as saved:
        assert (saved.size, saved.getexif()[ExifTags.Base.Artist]) == ((600, 400), "Ada")
        np.testing.assert_allclose(saved.getpixel((150, 60)), VARIANT_COLORS[0], atol=4)


@pytest.fixture
def city_arguments(tmp_path, model_directory):
    """A model with one wall of 18 m × 12 m, whose texture is the scene."""
    directory = write_scene(tmp_path, "wall.png").parent
    (directory / "house.mtl").write_text("newmtl wall\nmap_Kd wall.png\n")
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    vertices = "".join(f"v {18 * u} 0 {12 * v}\nvt {u} {v}\n" for u, v in corners)
    (directory / "house.obj").write_text(f"mtllib house.mtl\n{vertices}usemtl wall\nf 1/1 2/2 3/3 4/4\n")
    return [str(directory / "house.obj"), "--up", "z", "--model", str(model_directory)]


def test_city_wall_is_saved_into_texture(tmp_path, city_arguments, start_editor, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["city", *city_arguments, "-o", "clean", "--steps", "steps"]) == 0
    editor = start_editor([*city_arguments, "-o", "clean", "--steps", "steps"])
    editor.wait_until_filled()
    with Image.open(next(tmp_path.glob("steps/wall/**/*.png"))) as wall:
        editor.drag_mouse((0.25 * wall.width, 0.75 * wall.height))
    editor.save_photo()
    with Image.open("clean/wall.png") as texture:
        assert (texture.getpixel((150, 300)), texture.getpixel((350, 330))) == (VARIANT_COLORS[0], TREE)
    assert cli.main(["city", *city_arguments, "-o", "batch", "--edits", "clean-edits"]) == 0
    assert (tmp_path / "batch/wall.png").read_bytes() == (tmp_path / "clean/wall.png").read_bytes()

    (entry,) = load_workspace(["steps", *city_arguments[1:], "-o", "clean"]).entries.values()
    assert (entry.get_state(), entry.warning) == ("saved", None)


def test_city_walls_are_written_on_demand_and_editable_as_photos(tmp_path, city_arguments, substitute_fill):
    (wall,) = load_workspace([*city_arguments, "-o", str(tmp_path / "clean")]).entries.values()
    workspace = load_workspace(
        [str(tmp_path / "clean-steps"), *city_arguments[1:], "-o", str(tmp_path / "out")]
    )
    workspace.save_output(workspace.entries[wall.id])
    assert workspace.run.task.wall and (tmp_path / "out" / wall.job.name).is_file()


def test_edits_survive_reload_and_kill_and_match_batch_run(tmp_path, model_directory, open_page):
    """Runs the real commands, with the real fill of the prior-only model."""
    facade = make_occluded_facade(1, 256, 256)
    for directory, pixels in {"photos": facade.photo, "masks": facade.mask}.items():
        (tmp_path / directory).mkdir()
        Image.fromarray(pixels).save(tmp_path / directory / "a.png")
    options = {"--mask": tmp_path / "masks", "--model": model_directory, "--edits": tmp_path / "edits"}
    shared = [str(item) for item in (tmp_path / "photos", *sum(options.items(), ()))]

    with run_editor_process(*shared, "-o", tmp_path / "out", "--port", 0) as (process, url):
        editor = open_page(url)
        editor.wait_until_filled(COMPILATION_TIMEOUT_MS)
        editor.page.get_by_label("Auto").uncheck()
        editor.drag_mouse((20, 20))
        editor.page.keyboard.press("v")
        expect(editor.page.locator("#variant")).to_have_text("Variant 1")
        editor.page.reload()
        expect(editor.page.locator("#variant")).to_have_text("Variant 1")
        expect(editor.page.get_by_role("button", name="Undo")).to_be_enabled()
        process.kill()
    editor.drag_mouse((236, 20))  # the page keeps this stroke until the server is back
    expect(editor.page.locator("#progress")).to_contain_text("not responding")

    with run_editor_process(*shared, "-o", tmp_path / "out", "--port", urlsplit(url).port) as (process, _):
        editor.wait_until_filled(COMPILATION_TIMEOUT_MS)
        expect(editor.page.locator("#variant")).to_have_text("Variant 1")
        editor.save_photo()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 0
    # In a new process, as the editor is: only the command uses the trace cache, whose rounding may differ.
    outputs = ["-o", tmp_path / "batch", "--steps", tmp_path / "steps"]
    subprocess.run([sys.executable, "-m", "threegan_jax", "inpaint", *shared, *outputs], check=True)
    assert (tmp_path / "batch/a.png").read_bytes() == (tmp_path / "out/a.png").read_bytes()
    with Image.open(tmp_path / "steps/mask/a.png") as mask:
        assert not facade.mask[20, [20, 236]].any()
        assert mask.getpixel((20, 20)) and mask.getpixel((236, 20))
