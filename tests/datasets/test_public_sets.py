"""The street sets and the unlabelled sets, through `threegan prepare`."""

from dataclasses import replace

import numpy as np
import pytest
from etils import epath
from PIL import Image

from threegan_jax import classes, cli
from threegan_jax.classes import LAWN, NO_OBJECT, OTHER, PERSON, POLE, UNLABELLED, VEGETATION, VEHICLE, WALL
from threegan_jax.datasets import mixture, open_source, stored
from threegan_jax.datasets.label_codes import pack_labels, unpack_labels
from threegan_jax.datasets.options import Options
from threegan_jax.datasets.samples import Entry, get_split

SHAPE = (40, 40)
BRICK, LEAF, SKY_BLUE, GREY = (170, 90, 60), (40, 150, 40), (90, 150, 240), (120, 120, 120)
UNAUGMENTED = Options(size=32, whole_share=1, stretch=0, mirror=False, min_building=0, objects=True)


def find_names(template, split, count=1):
    names = (template.format(number) for number in range(1000))
    return [name for name in names if get_split(name) == split][:count]


def save_image(path, top, bottom=None):
    """Writes an image whose halves have the two values."""
    path.parent.mkdir(parents=True, exist_ok=True)
    halves = [
        np.full((20, 40, *np.shape(top)), x, np.uint8) for x in (top, top if bottom is None else bottom)
    ]
    Image.fromarray(np.concatenate(halves)).save(path)


@pytest.fixture(autouse=True)
def segment_by_color(monkeypatch):
    def segment(image, model):
        return np.uint8([WALL, VEGETATION, classes.SKY])[image.argmax(-1)]

    monkeypatch.setattr("threegan_jax.inference.segmentation.segment", segment)


def prepare(root, *options):
    assert cli.main(["prepare", str(root / "sets"), "-o", str(root / "out"), *map(str, options)]) == 0
    return stored.StoredSet(epath.Path(root / "out/pack"))


def test_label_codes_round_trip():
    pairs = [(c, o) for c in range(classes.COUNT) for o in [*range(classes.OBJECT_COUNT), UNLABELLED]]
    labels, objects = np.uint8([*pairs, (UNLABELLED, UNLABELLED)]).T
    np.testing.assert_array_equal(unpack_labels(pack_labels(labels, objects)), (labels, objects))


def test_object_planes_reach_batches_from_both_stored_sets(tmp_path):
    sets, [kitti], [swiss] = tmp_path / "sets", find_names("{:06}_10", "train"), find_names("IMG_{}", "train")
    save_image(sets / f"training/image_2/{kitti}.png", BRICK)
    save_image(sets / f"training/semantic/{kitti}.png", 21, 22)
    save_image(sets / "CamVid_RGB/0001TP_1.png", BRICK)
    save_image(sets / "CamVid_Label/0001TP_1_L.png", (64, 64, 0), (191, 129, 128))
    save_image(sets / f"train/images/{swiss}_scaled_0_png_jpg.rf.ab.jpg", BRICK)
    (sets / "train/labels").mkdir()
    polygons = "1 0 0.5 1 0.5 1 1 0 1\n2 0 0 1 0 1 1 0 1\n"  # a car, and then the façade behind it
    (sets / f"train/labels/{swiss}_scaled_0_png_jpg.rf.ab.txt").write_text(polygons)
    save_image(sets / "MonuMAI_dataset/Gothic/a.jpg", BRICK)
    prepare(tmp_path)
    expected = {
        "kitti": [(VEGETATION, OTHER), (NO_OBJECT, LAWN)],
        "camvid": [(OTHER, OTHER), (PERSON, POLE)],
        "swiss": [(WALL, OTHER), (NO_OBJECT, VEHICLE)],
        "monumai": [(WALL, WALL), (UNLABELLED, UNLABELLED)],
    }
    for kind in "pack", "tfds":
        source = open_source(kind, tmp_path / "out", 0)
        for set_name, planes in expected.items():
            batch = next(source.batches("s", replace(UNAUGMENTED, **{f"{set_name}_weight": 1}), 0, range(1)))
            np.testing.assert_array_equal([x[0, [4, 28], 16] for x in (batch.labels, batch.objects)], planes)


def test_unlabelled_photos_are_filtered_and_labelme_duplicates_dropped(tmp_path):
    city = tmp_path / "sets/MIT_split/train/inside_city"
    photos = {
        "kept": (BRICK,),
        "forest": (BRICK, LEAF),
        "sky": (SKY_BLUE,),
        "grey": (GREY,),
        "twin": (BRICK,),
    }
    for name, colors in photos.items():
        save_image(city / f"{name}.jpg", *colors)
    save_image(tmp_path / "sets/labelmefacade/images/spatial_envelope__insidecity_twin.jpg", BRICK)
    save_image(tmp_path / "sets/labelmefacade/labels/spatial_envelope__insidecity_twin.png", (128, 0, 0))
    entries = prepare(tmp_path, "--skip-tfds").entries["train"]
    assert [(x.name, x.origin) for x in entries if x.origin != "labelmefacade"] == [
        ("kept", "mit/model-labelled")
    ]


def test_trees_are_marked_in_cmp_training_photos_only(tmp_path):
    for split in "train", "validation":
        [name] = find_names("cmp_b{:04}", split)
        save_image(tmp_path / f"sets/{name}.jpg", BRICK, LEAF)
        save_image(tmp_path / f"sets/{name}.png", (0, 0, 255))
    entries = prepare(tmp_path, "--skip-tfds").entries
    assert entries["train"][0].vegetation == pytest.approx(0.5, abs=0.05)
    assert entries["validation"][0].vegetation == 0


def test_street_benchmark_has_the_labelled_photos_of_test_buildings(tmp_path):
    [training], [held_out] = find_names("{:03}", "train"), find_names("{:03}", "test")
    for building in training, held_out:
        for number in range(3):
            save_image(tmp_path / f"sets/images/{building}0{number}.png", BRICK)
            if number:
                save_image(tmp_path / f"sets/gt_label/{building}0{number}.png", (0, 125, 125))
    entries = prepare(tmp_path, "--skip-tfds", "--street-benchmark", tmp_path / "street").entries
    assert {path.stem for path in (tmp_path / "street/images").iterdir()} == {
        f"{held_out}01",
        f"{held_out}02",
    }
    assert [x.origin for x in entries["train"]] == ["tmbud/model-labelled", "tmbud", "tmbud"]


def test_set_weights_give_the_probabilities_and_leave_facade_validation():
    origins = ["cmp", "tmbud", "tmbud/model-labelled", "styles/model-labelled", "kitti"]
    entries = [Entry("photo", origin, *SHAPE, 1.0, 0.0) for origin in origins]
    options = Options(tmbud_weight=2, styles_weight=1)
    np.testing.assert_allclose(mixture.compute_photo_probabilities(entries, options), [0.25] * 4 + [0])
    labelled_only = replace(options, model_labelled=False)
    np.testing.assert_allclose(
        mixture.compute_photo_probabilities(entries, labelled_only), [1 / 3, 2 / 3, 0, 0, 0]
    )
    assert mixture.select_validation_photos(entries, options).tolist() == [0]
