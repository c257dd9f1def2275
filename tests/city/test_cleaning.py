"""Which texels change: wall detection, gutters, skipped walls and borrowing."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from city_tools import (
    decode_image,
    encode_image,
    make_citygml,
    make_model_files,
    read_atlas,
    read_files,
    write_files,
)

from threegan_jax import classes
from threegan_jax.city import labelling
from threegan_jax.city.charts import GUTTER, UprightWall
from threegan_jax.city.procedural import ProceduralCity, ProceduralFace

GREEN, GREY, MAGENTA = (30, 140, 30), (150, 150, 150), (255, 0, 255)


def make_face(name, start, end, box, heights=(0, 8)):
    """Returns a vertical face from ground point `start` to `end`, on the texels `box` of a 256×256 atlas."""
    (left, top, right, bottom), (low, high) = box, heights
    points = np.array([[*start, low], [*end, low], [*end, high], [*start, high]], float)
    uvs = np.array([[left, bottom], [right, bottom], [right, top], [left, top]]) / (256, -256) + (0, 1)
    return ProceduralFace("b", name, points, uvs, wall=True)


def write_city(faces, atlas):
    write_files("in", make_model_files(ProceduralCity(faces, atlas), "citygml3"))


@pytest.fixture
def atlas():
    pixels = np.full((256, 256, 3), GREY, np.uint8)
    pixels[40:90, 10:50] = GREEN
    return pixels


def test_coplanar_faces_merge_and_texels_outside_them_are_never_read(run_city, fills, atlas):
    faces = [
        make_face("a", (0, 0), (8, 0), (10, 10, 90, 90)),
        make_face("b", (8, 0), (12, 0), (190, 10, 150, 90)),
    ]
    background = np.full_like(atlas, (255, 0, 0))
    background[10:90, 10:90], background[10:90, 150:190] = atlas[10:90, 10:90], GREY
    write_city(faces, background)
    (record,), _ = run_city("in -o out --steps steps")
    assert (record["building"], record["surfaces"], record["area"]) == ("b", ["a", "b"], 96)
    np.testing.assert_array_equal(
        decode_image(Path(record["photo"]).read_bytes())[..., :3], atlas[10:90, 10:130]
    )


def test_fill_extends_into_the_gutter_but_not_into_another_chart(run_city, fills, atlas):
    roof = replace(make_face("roof", (0, 5), (8, 5), (0, 90, 100, 150)), wall=None)
    write_city([make_face("a", (0, 0), (8, 0), (10, 10, 90, 90)), roof], atlas)
    run_city("in -o out --dilate 0")
    expected = atlas.copy()
    expected[40:90, 10:50] = expected[40:86, 10 - GUTTER : 10] = MAGENTA
    actual = read_atlas("out").copy()
    actual[86:90, :10] = GREY  # either chart may own the corner of the gutter
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("box", "reason"), [((10, 10, 90, 90), "shared with other faces"), ((100, 100, 900, 180), "tiled")]
)
def test_shared_and_tiled_textures_are_skipped(run_city, fills, atlas, box, reason):
    write_city([make_face("a", (0, 0), (8, 0), (10, 10, 90, 90)), make_face("b", (0, 9), (8, 9), box)], atlas)
    records, _ = run_city()
    assert [record["status"] == "skipped" and reason in record["notes"][0] for record in records] == [
        True
    ] * 2
    assert read_files("out") == read_files("in")


def test_billboard_tree_is_skipped(run_city, fills, atlas):
    alpha = np.where(atlas[..., 0] == GREEN[0], 255, 0).astype(np.uint8)
    write_city([make_face("a", (0, 0), (8, 0), (10, 10, 90, 90))], np.dstack([atlas, alpha]))
    assert "cut-out" in run_city()[0][0]["notes"][0]


def test_hidden_wall_borrows_at_the_same_scale_and_elevation(run_city, fills, atlas):
    atlas[10:90, 10:90] = GREEN
    atlas[130:140, 100:220] = 0  # at 20 cm a texel from 12 m down, this band is 4 m to 6 m above the ground
    hidden = make_face("a", (0, 0), (8, 0), (10, 10, 90, 90))
    write_city([hidden], atlas)
    assert "no wall to borrow from" in run_city()[0][0]["notes"][0]
    write_city([hidden, make_face("b", (8, 0), (8, 24), (100, 100, 220, 160), heights=(0, 12))], atlas)
    (record, donor), _ = run_city()
    assert (record["filled"], record["confidence"]) == (1, 0) and donor["wall"][:-4] in record["notes"][0]
    expected = np.full((80, 80, 3), GREY)
    expected[20:40] = 0
    np.testing.assert_array_equal(read_atlas("out")[10:90, 10:90], expected)


@pytest.mark.parametrize(
    ("uri", "reason"),
    [
        ("missing.png", "does not exist"),
        ("../outside.png", "outside the input directory"),
        ("..%2Foutside.png", "outside the input directory"),
        ("link.png", "symlink"),
        ("{directory}/outside.png", "never read"),
        ("file://{directory}/outside.png", "never read"),
        ("damaged.png", "damaged"),
    ],
)
def test_unreadable_texture_is_reported_and_other_models_are_cleaned(
    city, run_city, fills, tmp_path, uri, reason
):
    Path("outside.png").write_bytes(image := encode_image(city.atlas))
    files = {"a.gml": make_citygml(city, uri=uri.format(directory=tmp_path)), "damaged.png": image[:99]}
    write_files("in", files | make_model_files(city, "glb"))
    Path("in/link.png").symlink_to("../outside.png")
    records, _ = run_city()
    assert all(record["status"] == "skipped" and reason in record["notes"][0] for record in records[:4])
    assert len(fills) == 3 and Path("outside.png").read_bytes() == image
    assert read_files("out").keys() == {"a.gml", "city.glb", "damaged.png"}


def test_atlas_of_one_model_in_two_formats_is_cleaned_once(city, run_city, fills):
    write_files("in", make_model_files(city, "obj") | make_model_files(city, "citygml3"))
    records, _ = run_city()
    assert len(fills) == 3 and "through the CityGML model" in records[-1]["notes"][0]


def test_label_walls_packs_small_walls_and_keeps_only_green_grounded_crowns(monkeypatch):
    tiles = []

    def predict_dark_as_vegetation(image, hidden, model):
        tiles.append(image)
        return np.eye(classes.COUNT, dtype=np.float32)[
            np.where(image.max(-1) < 128, classes.VEGETATION, classes.WALL)
        ]

    monkeypatch.setattr(labelling, "predict_probabilities", predict_dark_as_vegetation)
    images = [np.full(shape, 200, np.uint8) for shape in [(60, 60, 3)] * 9 + [(200, 500, 3)]]
    images[0][20:, 10:50] = images[9][150:, 230:290] = images[9][10:60, 10:60] = (20, 60, 20)
    images[1][20:, 10:50] = 40
    walls = [UprightWall(None, image, np.zeros(image.shape[:2], bool), 0.1, None, []) for image in images]
    crowns = [labels == classes.VEGETATION for labels in labelling.label_walls(walls, None)]
    assert len(tiles) == 4
    assert [index for index, mask in enumerate(crowns) if mask.any()] == [0, 9]
    assert crowns[0][20:, 10:50].all() and crowns[9][150:, 230:290].all() and not crowns[9][:130].any()
