import numpy as np
import pytest
from segmenter_tools import COLORS, make_disk, mock_segmenter, render_ids

from threegan_jax import InputError, find_objects
from threegan_jax.classes import OTHER, RAILING, SKY, UNLABELLED, VEGETATION, WALL
from threegan_jax.inference.masks.grids import dilate_disk
from threegan_jax.inference.segmentation import LAWN, PERSON, POLE, VEHICLE
from threegan_jax.inference.snapshot import make_prior_model

SHAPE = 288, 384


def make_garden():
    """Returns the ids, the image and the front tree of a house with a forest beside it and a lawn."""
    ids = np.full(SHAPE, SKY, np.uint8)
    ids[60:240, 40:260] = WALL
    ids[90:240, 260:], ids[240:] = VEGETATION, LAWN
    tree = make_disk(SHAPE, 150, 140, 45)
    tree[150:240, 136:144] = True
    ids[tree] = VEGETATION
    return ids, render_ids(ids), tree


def make_street():
    """Returns the ids of a wall and a road. A car, a person and a pole each overlap both."""
    ids = np.full(SHAPE, WALL, np.uint8)
    ids[220:] = OTHER
    ids[200:250, 30:130], ids[180:240, 180:195], ids[60:235, 300:306] = VEHICLE, PERSON, POLE
    ids[80:90, 60:120] = RAILING
    return ids


@pytest.fixture
def detect(monkeypatch):
    def detect(ids, image=None, *, objects=True, vegetation_floor=0.0, **options):
        model = mock_segmenter(monkeypatch, ids, objects=objects, vegetation_floor=vegetation_floor)
        return find_objects(
            render_ids(ids) if image is None else image, model=model, **{"dilate": 0} | options
        )

    return detect


@pytest.mark.parametrize("step", [1, -1], ids=["plain", "mirrored"])
def test_tree_is_selected_and_lawn_and_forest_are_not(detect, step):
    ids, image, tree = (np.ascontiguousarray(x[:, ::step]) for x in make_garden())
    np.testing.assert_array_equal(detect(ids, image).mask, tree)


def test_lawn_stays_without_an_object_head(detect):
    ids, image, tree = make_garden()
    ids[ids == LAWN] = VEGETATION
    mask = detect(ids, image, objects=False).mask
    assert mask[:235][tree[:235]].all()
    assert mask[245:].mean() < 0.01 and not mask[:, 260:].any()


def test_objects_include_unselected_crowns_and_partition_the_mask(detect):
    ids, image, _ = make_garden()
    detection = detect(ids, image, dilate=3)
    objects = detection.objects
    assert objects.dtype == np.int32
    np.testing.assert_array_equal(objects == objects[150, 140], detection.mask)
    assert objects[150, 320] not in (0, objects[150, 140])
    assert objects[270, 100] == objects[70, 60] == 0


@pytest.mark.parametrize("center", [(120, 260), (70, 150), (90, 250)], ids=["side", "roof", "corner"])
def test_crown_that_partly_overlaps_the_building_is_selected_whole(detect, center):
    ids = np.full(SHAPE, SKY, np.uint8)
    ids[60:240, 40:260], ids[240:] = WALL, OTHER
    crown = make_disk(SHAPE, *center, 52)
    ids[crown] = VEGETATION
    np.testing.assert_array_equal(detect(ids).mask, crown)


@pytest.mark.parametrize("turns", [0, 1, 3], ids=["base", "right", "left"])
def test_crowns_that_cover_one_side_of_a_facade_are_selected(detect, turns):
    ids = np.full((300, 300), WALL, np.uint8)
    for column, radius in (20, 90), (140, 120), (270, 80):
        ids[make_disk(ids.shape, 290, column, radius)] = VEGETATION
    ids = np.ascontiguousarray(np.rot90(ids, turns))
    assert detect(ids).mask[ids == VEGETATION].all()


def test_vegetation_with_no_building_is_selected_only_for_a_wall(detect):
    ids = np.full((64, 64), VEGETATION, np.uint8)
    assert not detect(ids).mask.any()
    assert detect(ids, wall=True).mask.all()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_stray_leaves_are_added_and_distant_paint_is_not(detect, dtype):
    ids, image, _ = make_garden()
    image = image.repeat(5, 0).repeat(5, 1)
    leaf, shutter = np.s_[750:753, 960:963], np.s_[340:380, 1150:1180]
    image[leaf] = image[shutter] = COLORS[VEGETATION]
    mask = detect(ids, image.astype(dtype) * (np.iinfo(dtype).max // 255), dilate=1).mask
    assert mask[leaf].all()
    assert not mask[shutter].any()
    assert not mask[750, 935:955].any()  # the wall between the crown and the leaf


def test_dark_house_number_beside_a_crown_stays(detect):
    ids, image, tree = make_garden()
    image[tree & (np.indices(SHAPE)[0] % 8 < 3)] = image[70:75, 50:250] = 15  # shade in the crown; a gutter
    number = np.s_[146:154, 190:195]
    image[number] = 15
    assert not detect(ids, image, dilate=None).mask[number].any()


def test_trunk_is_traced_below_its_labels(detect):
    ids = np.full((300, 300), WALL, np.uint8)
    ids[make_disk(ids.shape, 100, 150, 50)] = ids[150:180, 146:154] = VEGETATION
    image, trunk = render_ids(ids), np.zeros(ids.shape, bool)
    for row in range(150, 280):
        trunk[row, 147 + (row - 150) // 20 :][:6] = True
    image[trunk] = image[220:250, 60:90] = image[220:250, 200:206] = (60, 40, 30)  # a window and a pipe too
    mask = detect(ids, image, dilate=2).mask
    assert mask[trunk].all()
    assert not mask[200:][~dilate_disk(trunk, 7)[200:]].any()


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ({}, []),
        ({"remove": ["vehicle"]}, [VEHICLE]),
        ({"remove": ["person", "pole", "railing"]}, [PERSON, POLE, RAILING]),
        ({"remove": "other"}, [VEHICLE, PERSON, POLE]),
        ({"wall": True}, [VEHICLE, PERSON, POLE]),
    ],
)
def test_remove_selects_whole_objects_and_never_the_road(detect, options, expected_ids):
    ids = make_street()
    detection = detect(ids, **options)
    np.testing.assert_array_equal(detection.mask, np.isin(ids, expected_ids))
    np.testing.assert_array_equal(detection.labels, np.minimum(ids, OTHER))
    assert detection.find_unusable()[ids > OTHER].all()


def test_model_without_an_object_head_rejects_objects_and_approximates_other(detect):
    ids = make_street()
    with pytest.raises(InputError, match=r"object head.*cannot detect person, vehicle"):
        detect(ids, objects=False, remove=["vehicle", "person"])
    detection = detect(ids, objects=False, remove=["other"])
    np.testing.assert_array_equal(detection.mask[:220], ids[:220] > OTHER)
    assert not detection.mask[222:].any() and "no object head" in detection.notes[0]


def test_given_labels_are_removed_exactly():
    ids, image, _ = make_garden()
    labels = np.minimum(ids, OTHER)
    labels[110:130, 120:160] = WALL  # green, and inside the crown
    for name, class_id in ("vegetation", VEGETATION), ("other", OTHER):
        detection = find_objects(image, labels=labels, model=make_prior_model(), remove=[name], dilate=0)
        np.testing.assert_array_equal(detection.mask, labels == class_id)
        assert detection.confidence == 1


def test_given_labels_limit_predicted_objects(detect):
    ids = make_street()
    labels = np.minimum(ids, OTHER)
    labels[:, :80] = WALL
    mask = detect(ids, labels=labels, remove=["vehicle"]).mask
    np.testing.assert_array_equal(mask, (ids == VEHICLE) & (labels == OTHER))


def test_uncertain_shrub_stays_lowers_the_confidence_and_is_unusable(detect):
    ids, shrub = np.full(SHAPE, WALL, np.uint8), make_disk(SHAPE, 200, 100, 60)
    assert detect(ids).confidence == 1
    detection = detect(ids, vegetation_floor=0.4 * shrub)
    assert not detection.mask.any()
    assert detection.confidence == pytest.approx(0.5 ** (0.4 * shrub.mean() / 0.02), rel=1e-3)
    np.testing.assert_array_equal(detection.find_unusable(), shrub)


def test_unusable_pixels_do_not_depend_on_those_under_the_mask():
    ids, image, _ = make_garden()
    labels, mask = np.minimum(ids, OTHER), make_disk(SHAPE, 150, 175, 35)
    expected = find_objects(image, mask, labels, model=make_prior_model()).find_unusable()
    assert expected[(labels == VEGETATION) & ~mask].all()
    for color, class_id in (COLORS[VEGETATION], WALL), (COLORS[WALL], VEGETATION), (0, UNLABELLED):
        image[mask], labels[mask] = color, class_id
        actual = find_objects(image, mask, labels, model=make_prior_model()).find_unusable()
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1), (3, 5), (40, 5000), (200, 200)])
def test_any_shape_and_noisy_labels_are_supported(detect, shape):
    ids = np.random.default_rng(0).choice(np.uint8([WALL, VEGETATION, SKY, VEHICLE]), shape)
    for options in {}, {"labels": np.minimum(ids, OTHER)}, {"wall": True}:
        detection = detect(ids, **options)
        assert detection.mask.shape == detection.objects.shape == detection.find_unusable().shape == shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"remove": ["car"]}, "did you mean 'vehicle'"),
        ({"remove": ["trees"]}, "did you mean 'vegetation'"),
        ({"remove": ["lawn"]}, "choose from wall"),
        ({"dilate": -1}, "dilate must be an integer >= 0, got -1"),
    ],
)
def test_find_objects_rejects_invalid_options(detect, options, message):
    with pytest.raises(InputError, match=message):
        detect(make_street(), **options)
