"""The stored form of `--edits`."""

import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.jobs.edits import Edits, get_edits_path, merge_edits, read_edits, write_edits

ADD_MASK, KEEP, AVOID = np.random.default_rng(0).random((3, 6, 8)) < 0.5
LAYOUT = np.where(ADD_MASK, classes.WINDOW, classes.UNLABELLED).astype(np.uint8)
EDITS = Edits(ADD_MASK, KEEP, AVOID, LAYOUT, variant=2)


def test_edits_round_trip_through_an_archive_of_png_files(tmp_path):
    path = get_edits_path(tmp_path, "north/12.jpg")
    write_edits(path, EDITS)
    assert path == tmp_path / "north" / "12.jpg.edits.zip"
    np.testing.assert_equal(vars(read_edits(path)), vars(EDITS))
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("edits.json")) == {"version": 1, "variant": 2}
        np.testing.assert_array_equal(Image.open(archive.open("keep.png")), KEEP)


def test_write_edits_is_deterministic_and_deletes_empty_edits(tmp_path):
    write_edits(tmp_path / "a", EDITS)
    write_edits(tmp_path / "b", read_edits(tmp_path / "a"))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    write_edits(tmp_path / "a", Edits(keep=np.zeros((6, 8), bool), layout=np.full((6, 8), 255, np.uint8)))
    assert not (tmp_path / "a").exists()
    assert vars(read_edits(tmp_path / "a")) == vars(Edits())


def test_read_edits_resizes_only_to_the_same_aspect_ratio(tmp_path):
    write_edits(tmp_path / "a", EDITS)
    np.testing.assert_array_equal(read_edits(tmp_path / "a", (12, 16)).keep, KEEP.repeat(2, 0).repeat(2, 1))
    with pytest.raises(InputError, match="8×6"):
        read_edits(tmp_path / "a", (80, 60))


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [('{"version": 2}', "version 2"), ('{"version": 1, "variant": -1}', "got -1"), ("{", "cannot read")],
)
def test_read_edits_rejects_invalid_archives(tmp_path, manifest, cause):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("edits.json", manifest)
    with pytest.raises(InputError, match=cause):
        read_edits(tmp_path / "a")


def test_get_edits_path_rejects_names_outside_the_directory(tmp_path):
    with pytest.raises(InputError, match="relative path"):
        get_edits_path(tmp_path, "../a.jpg")


def test_merge_edits_gives_precedence_to_the_override():
    base = Edits(np.bool([[1, 1, 0, 0]]), np.bool([[0, 0, 1, 1]]), None, np.uint8([[1, 1, 255, 255]]), 3)
    override = Edits(np.bool([[0, 0, 1, 0]]), np.bool([[1, 0, 0, 0]]), None, np.uint8([[2, 255, 2, 255]]))
    expected = Edits(np.bool([[0, 1, 1, 0]]), np.bool([[1, 0, 0, 1]]), None, np.uint8([[2, 1, 2, 255]]), 3)
    np.testing.assert_equal(vars(merge_edits(base, override)), vars(expected))
