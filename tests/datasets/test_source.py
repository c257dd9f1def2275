"""Batches: their pixels against Pillow, their holes, and their determinism."""

import itertools
from dataclasses import replace

import jax
import numpy as np
import pytest
from PIL import Image

from threegan_jax import classes
from threegan_jax.datasets import augmentation, open_source, procedural
from threegan_jax.datasets.holes import HoleBank, TreeHoles
from threegan_jax.datasets.memory import MemoryStore
from threegan_jax.datasets.options import Options
from threegan_jax.datasets.plans import Planner, plan_validation
from threegan_jax.datasets.samples import Entry, get_meanings, get_split
from threegan_jax.errors import InputError

SMALL = Options(size=32)
PLAIN = Options(size=32, contrast=0, brightness=0, saturation=0, tint=0)


@pytest.fixture(scope="module")
def source():
    return open_source("procedural", None, 0)


@pytest.fixture(scope="module")
def trees():
    return TreeHoles([], "train")


def make_entry(origin, height=100, width=100, building=1.0, vegetation=0.0, name="photo"):
    return Entry(name, origin, height, width, building, vegetation)


def make_plan(trees, entries, options, rows=4000):
    return Planner(entries, HoleBank(trees, options.size), options, 0, "stage").plan_batch(0, range(rows))


def make_noise_store(shapes):
    rng = np.random.default_rng(0)
    photos = [
        (rng.integers(64, 192, (*shape, 3), np.uint8), rng.integers(8, size=shape, dtype=np.uint8))
        for shape in shapes
    ]
    return photos, MemoryStore([make_entry("cmp", *shape) for shape in shapes], photos.__getitem__)


def are_trees_close(a, b, atol=0):
    return all(jax.tree.leaves(jax.tree.map(lambda x, y: np.allclose(x, y, rtol=0, atol=atol), a, b)))


@pytest.mark.parametrize("size", [32, 72])
def test_crops_equal_pillows_lanczos_and_nearest(trees, size):
    photos, store = make_noise_store([(200, 130), (130, 310), (40, 57), (90, 90)])
    planned = make_plan(trees, store.entries, replace(PLAIN, size=size, min_crop=0.2), rows=24)
    batch = augmentation.augment_batch(next(store.read_patches([planned.crops])), None, planned, size)
    assert set(planned.crops.photo) == {0, 1, 2, 3}
    for row, (photo, (top, left, height, width)) in enumerate(zip(*planned.crops, strict=True)):
        image, labels = (plane[top : top + height, left : left + width] for plane in photos[photo])
        assert labels.shape == (height, width)
        step = -1 if planned.mirror[row, 0] else 1
        expected = np.asarray(Image.fromarray(image).resize((size, size), Image.LANCZOS))[:, ::step]
        np.testing.assert_allclose(batch.image[row] * 255, expected, atol=1.5)
        # Where a sample falls exactly between two pixels, either is valid.
        unambiguous = np.outer(*((np.arange(1, 2 * size, 2) * n) % (2 * size) > 0 for n in (height, width)))
        expected = np.asarray(Image.fromarray(labels).resize((size, size), Image.NEAREST))
        np.testing.assert_array_equal(
            np.asarray(batch.labels[row])[:, ::step][unambiguous], expected[unambiguous]
        )


def test_accelerators_vectorised_path_gives_the_same_batch(trees, monkeypatch):
    _, store = make_noise_store([(60, 50), (50, 70)])
    planned = make_plan(trees, store.entries, SMALL, rows=5)
    patches = next(store.read_patches([planned.crops]))
    looped = augmentation.augment_batch(patches, None, planned, 32)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    vectorised = jax.jit(lambda *parts: augmentation.augment_batch.__wrapped__(*parts, 32))(
        patches, None, planned
    )
    assert are_trees_close(looped, vectorised, atol=1e-5)


def test_color_jitter_changes_contrast_saturation_and_gain(trees):
    flat = np.full((40, 40, 3), (153, 102, 51), np.uint8), np.zeros((40, 40), np.uint8)
    store = MemoryStore([make_entry("cmp", 40, 40)], lambda index: flat)
    color_factors = np.float32([[1, 1, 1, 1, 1], [2, 1, 1, 1, 1], [1, 0, 1, 1, 1], [1, 1, 2, 1, 0.5]])
    planned = make_plan(trees, store.entries, SMALL, rows=4)._replace(color_factors=color_factors)
    batch = augmentation.augment_batch(next(store.read_patches([planned.crops])), None, planned, 32)
    expected = [(0.6, 0.4, 0.2), (0.7, 0.3, 0), (0.437,) * 3, (1, 0.4, 0.1)]
    np.testing.assert_allclose(batch.image[:, 5, 5], expected, atol=1e-4)


def test_an_example_depends_only_on_seed_stage_step_and_row(source):
    whole = list(itertools.islice(source.batches("edges", SMALL, 0, range(4)), 3))
    assert are_trees_close(
        next(open_source("procedural", None, 0).batches("edges", SMALL, 2, range(4))), whole[2]
    )
    for rows in (range(2), range(2, 4)):
        host = next(source.batches("edges", SMALL, 1, rows))
        assert are_trees_close(
            host, jax.tree.map(lambda x, rows=rows: x[rows.start : rows.stop], whole[1]), atol=1e-6
        )
    other_stage = next(source.batches("labels", SMALL, 0, range(4)))
    other_seed = next(open_source("procedural", None, 1).batches("edges", SMALL, 0, range(4)))
    for other in (whole[1], other_stage, other_seed):
        assert not np.array_equal(other.image, whole[0].image)
        assert not np.array_equal(other.hole, whole[0].hole)


def test_tree_holes_spread_evenly_over_the_intervals(trees):
    fractions = np.unpackbits(
        make_plan(trees, [make_entry("cmp")], replace(SMALL, drawn_share=0)).hole, axis=1
    ).mean(1)
    assert fractions.min() > 0.01 and fractions.max() < 0.6
    np.testing.assert_allclose(np.bincount((10 * fractions).astype(int)) / len(fractions), 1 / 6, atol=0.02)


def test_holes_are_cut_from_the_given_outlines():
    lower_half = np.arange(100)[:, None].repeat(100, 1) >= 50
    holes = TreeHoles([lower_half] * 12, "train")
    for interval in range(6):
        hole = holes.sample_hole(np.random.default_rng(0), interval, 64)
        assert interval / 10 < hole.mean() < (interval + 1) / 10
        assert (hole == hole[:, :1]).all() and hole[-1].all()


def test_fractions_of_holes_mirrors_and_whole_crops(trees):
    planned = make_plan(
        trees, [make_entry("cmp", 64, 90)], replace(SMALL, hole_share=0.3, stretch=0, min_crop=0.1)
    )
    assert planned.hole.any(1).mean() == pytest.approx(0.3, abs=0.03)
    assert planned.mirror.mean(0) == pytest.approx(0.5, abs=0.03)
    sides = planned.crops.box[:, 2:]
    assert (sides == 64).mean() == pytest.approx(0.41, abs=0.03)
    assert 32 <= sides.min() <= 33  # never enlarged
    assert not make_plan(trees, [make_entry("cmp")], replace(SMALL, mirror=False)).mirror[:, 0].any()


def test_sets_are_mixed_by_the_options(trees):
    entries = [
        make_entry("cmp"),
        make_entry("labelmefacade"),
        make_entry("labelmefacade", building=0.2),
        make_entry("procedural"),
    ]
    planned = make_plan(trees, entries, replace(SMALL, street_weight=3, procedural_share=0.2))
    np.testing.assert_allclose(np.bincount(planned.crops.photo) / 4000, [0.2, 0.6, 0, 0.2], atol=0.025)
    np.testing.assert_array_equal(
        planned.meanings[:, classes.WALL, classes.VEGETATION], planned.crops.photo == 0
    )


def test_get_meanings_lists_the_compatible_classes():
    def get_class_names(origin, label):
        return {classes.NAMES[index] for index in np.flatnonzero(get_meanings(origin)[label])}

    assert get_class_names("ecp", classes.WINDOW) == {"window", "vegetation"}
    assert get_class_names("etrims", classes.WALL) == {"wall", "roof", "railing"}
    assert get_class_names("labelmefacade", classes.WALL) == {"wall", "roof", "railing", "window", "door"}
    assert get_class_names("own", classes.WALL) == {"wall"}
    assert get_class_names("cmp", classes.VEGETATION) == {"vegetation"}
    assert get_class_names("cmp", -1) == set(classes.NAMES)


def test_pasted_trees_add_vegetation(source):
    bare, pasted = (next(source.batches("s", replace(SMALL, paste_trees=p), 0, range(4))) for p in (0, 1))
    assert (pasted.labels == classes.VEGETATION).sum() > (bare.labels == classes.VEGETATION).sum() + 50


def test_validation_is_fixed_and_gives_each_photo_every_interval(source):
    batch = source.validation(SMALL, 48)
    assert are_trees_close(batch, open_source("procedural", None, 7).validation(PLAIN, 48))
    images = np.asarray(batch.image).reshape(6, 8, -1)
    intervals = (10 * np.asarray(batch.hole).mean((1, 2, 3))).astype(int).reshape(6, 8)
    assert (images == images[0]).all() and len(np.unique(images[0], axis=0)) == 8
    assert (np.sort(intervals, axis=0) == np.arange(6)[:, None]).all()


@pytest.mark.parametrize(("street_weight", "photos"), [(0.5, {0}), (1, {0, 1})])
def test_validation_takes_street_photos_only_when_they_weigh_as_much(trees, street_weight, photos):
    entries = [make_entry("cmp", 40, 60), make_entry("labelmefacade", 40, 60), make_entry("procedural")]
    crops = plan_validation(entries, trees, replace(SMALL, street_weight=street_weight), 4).crops
    assert set(crops.photo) == photos
    assert (crops.box == (0, 10, 40, 40)).all()


@pytest.mark.parametrize(
    ("origin", "fields", "cause"),
    [
        ("cmp", {"size": 16}, "data.size"),
        ("cmp", {"hole_share": 50}, "data.hole_share"),
        ("cmp", {"contrast": float("nan")}, "data.contrast"),
        ("cmp", {"procedural_share": 0.5}, "add `procedural`"),
        ("cmp", {"paste_trees": 0.5}, "labelled vegetation"),
        ("labelmefacade", {"street_weight": 0}, "only street photos"),
    ],
)
def test_invalid_options_are_rejected(trees, origin, fields, cause):
    with pytest.raises(InputError, match=cause):
        make_plan(trees, [make_entry(origin)], replace(SMALL, **fields))


def test_the_split_is_the_published_one():
    stems = ["cmp_b0001", "cmp_b0317", "cmp_b0035", "monge_117"]
    assert [get_split(stem) for stem in stems] == ["train", "test", "test", "validation"]


@pytest.mark.parametrize("shape", [(32, 32), (33, 200), (300, 64), (256, 320)])
def test_a_procedural_tree_changes_exactly_its_mask(shape):
    for seed in range(5):
        scene = procedural.make_occluded_facade(seed, *shape)
        assert scene.photo.shape == (*shape, 3) and scene.photo.dtype == np.uint8
        assert np.array_equal(scene.truth, procedural.draw_facade(seed, *shape)[0])
        assert np.array_equal(scene.photo[~scene.mask], scene.truth[~scene.mask])
        assert (scene.photo != scene.truth).any(-1)[scene.mask].mean() > 0.95
        assert np.array_equal(scene.labels == classes.VEGETATION, scene.mask)


def test_procedural_labels_match_their_images():
    seen = set()
    for seed in range(6):
        image, labels = procedural.draw_facade(seed, 192, 256)
        seen |= set(np.unique(labels))
        assert image[labels == classes.WINDOW].mean() < image[labels == classes.WALL].mean()
        red, _, blue = image[labels == classes.SKY].mean(0)
        assert blue > red
    assert seen == set(range(classes.COUNT)) - {classes.VEGETATION}
