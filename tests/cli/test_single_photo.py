"""`inpaint`, `segment` and `demo` on one photo, and bad usage."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from command_tools import MASK, PHOTO, WALL, get_modification_times, read_image, read_records, write_image
from PIL import ExifTags, Image

import threegan_jax
from threegan_jax import classes
from threegan_jax.image_files.labels import read_labels, write_labels
from threegan_jax.inference import snapshot


def test_inpaint_matches_the_api_and_writes_steps(run_command):
    run_command("inpaint photo.png -o clean.png --mask mask.png --steps steps --report report.jsonl")
    result = threegan_jax.inpaint(PHOTO, MASK, model=snapshot.make_prior_model())
    np.testing.assert_array_equal(read_image("clean.png"), result.image)
    assert np.abs(read_image("clean.png") - WALL.astype(float))[MASK].mean() < 10
    assert set(get_modification_times("steps")) == {
        f"{step}/photo.png" for step in ("mask", "edges", "labels", "overview")
    }
    np.testing.assert_array_equal(read_image("steps/mask/photo.png"), MASK * 255)
    assert (
        read_image("steps/edges/photo.png").shape == read_labels("steps/labels/photo.png").shape == MASK.shape
    )
    (line,) = read_records()
    assert (line["status"], line["filled"], line["output"]) == (
        "filled",
        0.125,
        str(Path("clean.png").resolve()),
    )
    assert line["confidence"] == pytest.approx(result.confidence, abs=1e-4)


def test_file_formats_give_the_same_result(run_command):
    rotated = Image.Exif()
    rotated[ExifTags.Base.Orientation] = 8
    write_image("in/clean.png", PHOTO)
    write_image("in/rotated.tif", np.rot90(PHOTO, -1), exif=rotated)
    write_image("in/web.webp", PHOTO, lossless=True)
    write_image("in/opaque.png", np.dstack([PHOTO, np.full(MASK.shape, 255, np.uint8)]))
    Image.fromarray(PHOTO).convert("CMYK").save("in/cmyk.tif")
    Image.fromarray(PHOTO).quantize().save("in/palette.png")
    cv2.imwrite("in/uint16.png", PHOTO[..., ::-1] * np.uint16(257))
    write_image("inverse.png", ~MASK)
    run_command("inpaint in -o out --mask inverse.png --invert-mask --format png")
    clean = read_image("out/clean.png")
    assert (clean != PHOTO)[MASK].any()
    for stem in ("rotated", "web", "opaque", "cmyk", "palette"):
        np.testing.assert_array_equal(read_image(f"out/{stem}.png")[..., :3], clean, stem)
    uint16 = cv2.imread("out/uint16.png", cv2.IMREAD_UNCHANGED)[..., ::-1]
    assert np.abs(uint16 / 257 - clean).mean() < 0.2


def test_transparent_pixels_are_neither_filled_nor_copied(run_command):
    transparent = np.zeros_like(MASK)
    transparent[:, :40] = True
    for name, behind in (("a", 0), ("b", 255)):
        write_image(
            f"in/{name}.png",
            np.dstack([np.where(transparent[..., None], behind, PHOTO), ~transparent * np.uint8(255)]),
        )
    run_command("inpaint in -o out --mask mask.png")
    np.testing.assert_array_equal(
        read_image("out/a.png")[~transparent], read_image("out/b.png")[~transparent]
    )
    np.testing.assert_array_equal(read_image("out/b.png")[transparent], read_image("in/b.png")[transparent])


def test_mask_alpha_uses_the_photos_transparency(run_command):
    write_image("erased.png", np.dstack([PHOTO, ~MASK * np.uint8(255)]))
    run_command("inpaint erased.png -o out --mask alpha")
    run_command("inpaint photo.png -o out --mask mask.png")
    np.testing.assert_array_equal(read_image("out/erased.png"), Image.open("out/photo.png").convert("RGBA"))


def test_labels_remove_and_dilate_determine_the_mask(run_command):
    write_labels("labels.png", np.where(MASK, classes.DOOR, classes.WALL))
    write_image("photo.jpg", PHOTO)
    assert "nothing to remove" in run_command("inpaint photo.jpg -o same.jpg --labels labels.png")
    assert Path("same.jpg").read_bytes() == Path("photo.jpg").read_bytes()
    run_command("inpaint photo.png -o out --labels labels.png --remove sky,Door --dilate 0 --steps steps")
    np.testing.assert_array_equal(read_image("steps/mask/photo.png") > 0, MASK)
    run_command("inpaint photo.png -o out --mask mask.png --dilate 3 --steps steps")
    assert np.count_nonzero(read_image("steps/mask/photo.png")[48]) == 48 + 2 * 3


def test_nearly_full_mask_is_reported_as_inverted(run_command):
    write_image("mask.png", np.arange(MASK.size).reshape(MASK.shape) > 300)
    assert "inverted" in run_command("inpaint photo.png -o out --mask mask.png")


def test_segment_matches_the_api(run_command, models):
    write_image("in/sub/a.tif", PHOTO)
    run_command("segment in -o out", model="both")
    np.testing.assert_array_equal(
        read_image("out/sub/a.png"), threegan_jax.segment(PHOTO, model=models / "both")
    )


@pytest.mark.parametrize("model", ["prior", "both"])
def test_demo_writes_result_and_overview(run_command, model):
    run_command("demo", model=model)
    photo, result, hole = (
        read_image("demo/photo.png"),
        read_image("demo/result.png"),
        read_image("demo/mask.png") > 0,
    )
    np.testing.assert_array_equal(result[~hole], photo[~hole])
    assert Path("demo/given-mask.png").exists() == (model == "prior")
    assert model == "both" or (result != photo)[hole].mean() > 0.9
    height, width, _ = read_image("demo/overview.png").shape
    assert 4 < width / height < 5


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("inpaint absent.png -o out --mask mask.png", "absent.png does not exist"),
        ("inpaint notes.txt -o out --mask mask.png", "notes.txt is damaged, or is not a JPEG"),
        ("inpaint photo.png -o photo.png --mask mask.png", "overwritten"),
        ("inpaint photo.png -o . --mask mask.png", "overwritten"),
        ("inpaint photo.png -o mask.png --mask mask.png", "overwritten"),
        ("inpaint photo.png -o link/photo.png --mask mask.png", "overwritten"),
        ("inpaint photo.png -o out --mask mask.png --report photo.png", "overwritten"),
        ("inpaint photo.png -o out --mask mask.png --report notes.txt", "line 1 of notes.txt"),
        ("inpaint photo.png -o out.bmp --mask mask.png", "must end in"),
        ("inpaint photo.png -o out.jpg --mask mask.png --format png", "PNG"),
        ("inpaint photo.png -o out --mask alpha", "no transparency"),
        ("inpaint photo.png -o out --mask masks", "no mask file"),
        ("inpaint photo.png -o out --mask mask.png --layout masks", "no file in masks"),
        ("inpaint photo.png -o out --invert-mask", "needs --mask"),
        ("inpaint photo.png -o out --remove trees", "unknown class 'trees'"),
        ("inpaint photo.png -o out --class-map cpm", "nor one of threegan"),
        ("inpaint photo.png -o out", "no segmenter"),
        ("segment photo.png -o out", "no segmenter"),
        ("inpaint in -o in --mask masks --format png", "holds the photos"),
        ("inpaint in -o in/sub --mask masks", "holds some of the input photos"),
        ("inpaint in -o masks --mask masks", "holds masks"),
        ("inpaint in -o notes.txt --mask masks", "is a file"),
        ("inpaint . -o out --mask mask.png --format png", "photo.jpg and photo.png would both"),
        ("inpaint . -o out --mask mask.png --steps steps", "photo.jpg and photo.png would both"),
    ],
)
def test_invalid_usage_exits_with_2_and_writes_nothing(run_command, batch_command, command, cause):
    Path("link").symlink_to(".")
    Path("notes.txt").write_text("my notes")
    write_image("photo.jpg", PHOTO)
    before = get_modification_times(".")
    assert cause in run_command(command, status=2)
    assert get_modification_times(".") == before
