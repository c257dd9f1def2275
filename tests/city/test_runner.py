"""Reruns, corrections, shards, overwrite protection, the page and the Python function."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from city_tools import decode_image, encode_image, make_citygml, make_model_files, read_files, write_files

import threegan_jax
from threegan_jax import cli
from threegan_jax.city import cleaning, labelling
from threegan_jax.jobs.edits import Edits, get_edits_path, write_edits


@pytest.fixture
def district(city, run_city):
    """Two independent models and an unrelated file under `in`."""
    write_files("in/a", make_model_files(city, "citygml3"))
    write_files("in/b", make_model_files(city, "glb") | {"notes.txt": b""})


def test_rerun_repeats_only_the_job_whose_input_or_output_changed(run_city, fills, district):
    records, _ = run_city()
    expected = read_files("out")
    assert expected.keys() == read_files("in").keys() and len(fills) == 6
    rerun_records, messages = run_city()
    assert rerun_records == records and "8 up to date" in messages and len(fills) == 6
    Path("out/a/atlas.png").unlink()
    run_city()
    assert read_files("out") == expected and len(fills) == 9
    with Path("in/a/city.gml").open("a") as file:
        file.write("\n")
    run_city()
    assert len(fills) == 12
    assert len(run_city("in -o out --steps steps")[0]) == 8


@pytest.mark.parametrize("name", ["a/atlas.png", "a/city.gml", "b/city.glb"])
def test_modified_output_is_replaced_only_with_overwrite(run_city, fills, district, name):
    run_city()
    expected = read_files("out")
    Path("out", name).write_bytes(b"retouched")
    for options in ("", "--dilate 5"):
        assert name in run_city(f"in -o out {options}", status=2)[1]
        assert Path("out", name).read_bytes() == b"retouched"
    run_city("in -o out --overwrite")
    assert read_files("out") == expected


def test_corrected_masks_and_edits_are_applied(run_city, fills, district):
    records, _ = run_city("in -o out --steps steps")
    mask_path = Path("steps/mask", records[3]["wall"])
    mask = decode_image(mask_path.read_bytes()) > 0
    assert not mask.any()
    mask[:48] = True
    mask_path.write_bytes(content := encode_image(mask))
    run_city("in -o out --steps steps")
    write_edits(get_edits_path(Path("edits"), records[0]["wall"]), Edits(keep=np.ones_like(mask)))
    corrected, _ = run_city("in -o out --steps steps --mask steps/mask --edits edits")
    assert [record["filled"] for record in corrected[:4]] == [
        0,
        records[1]["filled"],
        records[2]["filled"],
        0.25,
    ]
    assert mask_path.read_bytes() == content


def test_invalid_mask_fails_only_its_wall(run_city, fills, district):
    records, _ = run_city()
    write_files("masks", {records[0]["wall"]: encode_image(np.eye(9, 90, dtype=bool))})
    statuses = [record["status"] for record in run_city("in -o out --mask masks", status=2)[0]]
    assert statuses == ["failed", *(record["status"] for record in records[1:])]


@pytest.mark.parametrize("shard_count", [2, 3])
def test_shards_together_equal_one_run(run_city, fills, district, shard_count):
    run_city("in -o whole")
    for index in range(shard_count):
        records, _ = run_city(f"in -o out --shard {index}/{shard_count}")
    assert read_files("out") == read_files("whole") and len(fills) == 12 and len(records) == 8


def test_output_inside_the_input_is_not_read_again(run_city, fills, district):
    run_city("in -o in/clean")
    assert len(run_city("in -o in/second")[0]) == 8
    assert read_files("in/second") == read_files("in/clean")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in -o in", "holds input files"),
        ("in -o in/a", "holds input files"),
        ("in/a/city.gml -o in/a --overwrite", "is an input"),
        ("in -o in/b/notes.txt", "must be a directory"),
        ("in/b/notes.txt -o out", "is not a CityGML"),
        ("in -o out --unit 0", "unit must be a positive"),
        ("in -o out --theme night", "choose from rgbTexture"),
    ],
)
def test_bad_usage_is_named_and_inputs_are_unchanged(run_city, fills, district, arguments, message):
    expected = read_files("in")
    assert message in run_city(arguments, status=2)[1]
    assert read_files("in") == expected


def test_page_lists_the_lowest_confidence_first_and_escapes_ids(city, run_city, fills):
    faces = [replace(face, building_id="../&lt;b&gt;") for face in city.faces]
    write_files(
        "in", {"a #1.gml": make_citygml(replace(city, faces=faces)), "atlas.png": encode_image(city.atlas)}
    )
    records, _ = run_city("in -o out --steps steps")
    page = Path("steps/index.html").read_text()
    filled = sorted((item for item in records if item["filled"]), key=lambda item: item["confidence"])
    assert re.findall('src="result/a%20%231.gml/(.*?)"', page) == [
        Path(item["output"]).name for item in filled
    ]
    assert len(filled) == 3 and "<b>" not in page and "../&lt;b&gt;" in page


def test_clean_city_returns_the_records(run_city, fills, district, prior_snapshot):
    records = threegan_jax.clean_city("in/a/city.gml", "out", model=prior_snapshot)
    assert [record["surface"] for record in records] == [f"building0-wall{side}" for side in range(4)]
    assert read_files("out").keys() == {"city.gml", "atlas.png"} and len(fills) == 3


def test_demo_finds_the_trees_with_the_shipped_segmenter(tmp_path, fills, monkeypatch):
    monkeypatch.setattr(cleaning, "label_walls", labelling.label_walls)
    assert cli.main(["demo", "--city", "-o", str(tmp_path)]) == 0
    before, after = (
        decode_image((tmp_path / name / "atlas.png").read_bytes()) for name in ("city", "city-clean")
    )
    counts = [(image[..., 1] > 1.3 * image[..., ::2].max(-1) + 5).sum() for image in (before, after)]
    assert counts[1] < 0.1 * counts[0]
