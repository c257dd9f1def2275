"""Overwrite protection and receipts, through the commands."""

import json
import os
import shutil
from pathlib import Path

import pytest
from command_tools import MASK, PHOTO, WALL, get_modification_times, read_records, write_image

from threegan_jax.jobs import outputs

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "v1" / "receipts"
VERSION_1_COMMAND = "inpaint photos -o clean --mask masks --steps steps --report report.jsonl"


@pytest.mark.parametrize("options", ["", "--dilate 2"])
def test_modified_output_is_kept_until_overwrite(run_command, batch_command, options):
    run_command(f"{batch_command} --report report.jsonl")
    write_image("out/a.png", WALL)
    modified = Path("out/a.png").read_bytes()
    write_image("in/b.tif", WALL)
    stderr = run_command(f"{batch_command} --report report.jsonl {options}", status=2)
    assert "did not replace out/a.png" in stderr and "b.tif: filled" in stderr
    assert Path("out/a.png").read_bytes() == modified
    assert [record["status"] for record in read_records()] == ["filled"] * 3
    run_command(f"{batch_command} {options} --overwrite")
    assert Path("out/a.png").read_bytes() != modified


@pytest.mark.parametrize("path", ["clean.png", "steps/mask/photo.png"])
@pytest.mark.parametrize("is_rerun", [False, True])
def test_single_photo_replaces_only_its_own_files(run_command, batch_command, path, is_rerun):
    command = "inpaint photo.png -o clean.png --mask mask.png --steps steps"
    if is_rerun:
        run_command(command)
        write_image("mask.png", MASK[::-1, ::-1])
        run_command(command)
    write_image(path, WALL)
    content = Path(path).read_bytes()
    assert f"did not replace {path}" in run_command(command, status=2)
    assert Path(path).read_bytes() == content
    assert len(get_modification_times("steps")) == 4


def test_segment_keeps_corrected_labels(run_command, batch_command):
    run_command("segment in -o labels", model="both")
    write_image("labels/a.png", MASK)
    assert "did not replace labels/a.png" in run_command("segment in -o labels", status=2, model="both")


def test_ownership_survives_moves_and_other_output_directories(run_command, batch_command):
    run_command(batch_command)
    shutil.copytree("out", "moved", copy_function=shutil.copyfile)
    assert "3 up to date" in run_command("inpaint in -o moved --mask masks")
    run_command("inpaint in/sub/c.jpg -o moved/sub --mask masks/sub/c.png --format jpg --invert-mask")
    assert "2 up to date, 1 filled" in run_command("inpaint in -o moved --mask masks")


def test_output_is_owned_after_an_interrupted_write(tmp_path, monkeypatch):
    outputs.OutputWriter().write(tmp_path / "a", b"old")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(outputs, "write_atomically", lambda *arguments: 1 / 0)
        outputs.OutputWriter().write(tmp_path / "a", b"new")
    assert outputs.OutputWriter().is_replaceable(tmp_path / "a")


def test_masks_for_some_photos_keep_the_other_results(run_command, batch_command):
    run_command(f"{batch_command} --report report.jsonl")
    before = {record["photo"]: record for record in read_records() if not record["photo"].endswith("a.png")}
    write_image("corrections/a.png", MASK[::-1, ::-1])
    stderr = run_command("inpaint in -o out --mask corrections --report report.jsonl")
    assert "2 kept from an earlier run, 1 filled" in stderr
    assert all(record in read_records() for record in before.values())
    Path("empty").mkdir()
    run_command("inpaint in -o out --mask empty", status=2)


def test_rerun_compares_content_and_not_size_or_time(run_command, batch_command):
    for path, mask in (("first.bmp", MASK), ("second.bmp", MASK[::-1, ::-1])):
        write_image(path, mask)
        os.utime(path, (0, 0))
        assert "3 filled" in run_command(f"inpaint in -o out --mask {path}")


def test_earlier_outputs_in_the_input_directory_are_not_photos(run_command, batch_command):
    run_command("inpaint in -o in/first --mask mask.png --steps in/steps")
    run_command("inpaint photo.png -o in/sub/single.png --mask mask.png")
    assert "threegan wrote earlier" in run_command("inpaint in -o second --mask mask.png")
    assert set(get_modification_times("second")) == {"a.png", "b.tif", "sub/c.jpg"}
    assert "3 filled" in run_command("inpaint in/first -o third --mask mask.png")


@pytest.mark.parametrize("directory", ["masks", "photos"])
def test_masks_pair_by_tagged_names(run_command, batch_command, directory):
    shutil.rmtree("masks")
    for photo, mask in (("a.jpg", "a_mask.png"), ("b.jfif", "b_mask001.png"), ("c.jpg", "c.jpg.png")):
        write_image(f"photos/{photo}", PHOTO)
        write_image(f"{directory}/{mask}", MASK)
    run_command(f"inpaint photos -o out --mask {directory}")
    assert set(get_modification_times("out")) == {"a.jpg", "b.jfif", "c.jpg"}
    write_image(f"{directory}/a.jpg.png", MASK)
    assert "both pair with a.jpg" in run_command(f"inpaint photos -o out --mask {directory}", status=2)


@pytest.fixture
def version_1_run(batch_command):
    """A directory that release 0.1 processed, with the modification times that Git does not store."""
    shutil.rmtree("masks")
    shutil.copytree(VERSION_1, ".", dirs_exist_ok=True)
    for path, time in json.loads(Path("modification_times.json").read_text()).items():
        os.utime(path, ns=(time, time))


def test_version_1_receipts_prove_ownership(run_command, version_1_run):
    old_records = read_records()
    assert "2 filled" in run_command(VERSION_1_COMMAND)
    assert Path("clean/a.png").read_bytes() != (VERSION_1 / "clean/a.png").read_bytes()
    assert read_records()[:2] == old_records  # their absolute paths are of another directory
    assert "2 up to date" in run_command(VERSION_1_COMMAND)


@pytest.mark.parametrize("path", ["clean/a.png", "steps/mask/a.png"])
def test_version_1_receipts_do_not_cover_modified_files(run_command, version_1_run, path):
    write_image(path, WALL)
    content = Path(path).read_bytes()
    assert f"did not replace {path}:" in run_command(VERSION_1_COMMAND, status=2)
    assert Path(path).read_bytes() == content
