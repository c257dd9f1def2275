"""The invariants of `inpaint`: which pixels it reads and changes, and which arguments it rejects."""

import numpy as np
import pytest
from segmenter_tools import make_random_model

from threegan_jax import InputError, classes, inpaint
from threegan_jax.datasets.procedural import make_occluded_facade
from threegan_jax.inference.masks.grids import dilate_disk
from threegan_jax.inference.snapshot import make_prior_model

PRIOR = make_prior_model()
TINY = {
    "segmenter": {"kind": "segmenter", "widths": (4, 4, 4), "head": (4, 4, 4)},
    "edges": {"kind": "edges", "widths": (4, 4), "depth": 0, "critic_width": 4},
    "labels": {"kind": "votes"},
    "texture": {"kind": "prior"},
}


@pytest.fixture(scope="module")
def model():
    return make_random_model(TINY)


def make_noise(shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_results_equal(a, b):
    for field in "image", "raw", "mask", "labels", "edges", "confidence", "notes":
        np.testing.assert_array_equal(getattr(a, field), getattr(b, field), field)


@pytest.mark.parametrize(("height", "width"), [(256, 256), (99, 111), (701, 640)])
@pytest.mark.parametrize("labelled", [False, True])
def test_result_is_independent_of_masked_pixels(model, height, width, labelled):
    scene = make_occluded_facade(1, height, width)
    photo = np.where(scene.mask[..., None], make_noise(scene.photo.shape), scene.photo)
    labels = np.where(scene.mask, make_noise(scene.mask.shape), scene.labels)  # not even valid ids
    result = inpaint(scene.photo, scene.mask, scene.labels if labelled else None, model=model)
    assert_results_equal(result, inpaint(photo, scene.mask, labels if labelled else None, model=model))

    np.testing.assert_array_equal(result.image[~scene.mask], scene.photo[~scene.mask])
    np.testing.assert_array_equal(result.mask, scene.mask)
    assert result.raw.shape == photo.shape and result.edges.shape == (height, width)
    assert set(np.unique(result.labels[scene.mask])) <= set(range(classes.COUNT)) - {classes.VEGETATION}


@pytest.mark.parametrize(
    ("height", "width", "dtype"),
    [(1, 1, np.uint8), (2, 3, np.uint8), (3, 130, np.uint8), (100, 1000, np.uint16), (517, 333, np.uint16)],
)
def test_any_size_and_bit_depth_preserves_unmasked_pixels(height, width, dtype):
    photo, mask = make_noise((height, width, 3), dtype), np.zeros((height, width), bool)
    mask[height // 3 : height // 2 + 1, width // 3 : width // 2 + 1] = True
    before = photo.copy(), mask.copy()
    result = inpaint(photo, mask, model=PRIOR)
    np.testing.assert_array_equal(photo, before[0])
    np.testing.assert_array_equal(mask, before[1])
    assert result.image.dtype == result.raw.dtype == dtype
    np.testing.assert_array_equal(result.image[~mask], photo[~mask])
    assert 0.3 < result.image[mask].mean() / np.iinfo(dtype).max < 0.7
    assert_results_equal(result, inpaint(np.where(mask[..., None], ~photo, photo), mask, model=PRIOR))
    assert result.labels is None and result.edges is None


def test_labels_stay_unlabelled_without_prediction(model):
    scene = make_occluded_facade(1, 256, 256)
    result = inpaint(scene.photo, scene.mask, model=model, predict_labels=False)
    assert (result.labels == classes.UNLABELLED).all()


def test_an_empty_mask_returns_a_copy():
    photo = make_noise((40, 50, 3))
    result = inpaint(photo, np.zeros((40, 50), np.uint8), model=PRIOR)
    np.testing.assert_array_equal(result.image, photo)
    assert not np.shares_memory(result.image, photo) and not result.mask.any()
    assert result.notes == ("There is nothing to remove.",)


@pytest.mark.parametrize("side", [256, 600])
def test_full_mask_gives_notes_and_a_low_confidence(model, side):
    first, second = (
        inpaint(make_noise((side, side, 3), seed=seed), np.ones((side, side), bool), model=model)
        for seed in (0, 1)
    )
    assert_results_equal(first, second)
    assert "probably inverted" in first.notes[0] and "Too little wall" in first.notes[1]
    assert 0 <= first.confidence < 0.3


def test_mask_dtypes_are_equivalent_and_dilation_is_optional():
    photo, mask = make_noise((64, 64, 3)), np.zeros((64, 64), bool)
    mask[20:30, 20:30] = True
    for form in mask.astype(np.uint8), np.where(mask, 200, 30).astype(np.uint8), np.asfortranarray(mask):
        np.testing.assert_array_equal(inpaint(photo, form, model=PRIOR).mask, mask)
    grown = inpaint(photo, mask, model=PRIOR, dilate=3).mask
    np.testing.assert_array_equal(np.flatnonzero(grown[25]), np.arange(17, 33))


def test_labelled_tree_is_removed_without_a_mask():
    scene = make_occluded_facade(1, 256, 256)
    result = inpaint(scene.photo, labels=scene.labels, model=PRIOR)
    assert result.mask[scene.mask].mean() > 0.99
    before, after = (
        np.abs(x - scene.truth.astype(int))[scene.mask].mean() for x in (scene.photo, result.image)
    )
    assert after < before / 2


@pytest.mark.parametrize("kept", ["transparent", "labels"])
def test_transparency_and_leaves_are_neither_filled_nor_copied(kept):
    photo, mask, green = np.full((400, 400, 3), 150, np.uint8), *np.zeros((2, 400, 400), bool)
    mask[100:300, 150:250], green[:, 250:] = True, True
    photo[green] = 0, 255, 0
    if kept == "transparent":
        result = inpaint(photo, mask | green, transparent=green, model=PRIOR)
    else:
        result = inpaint(photo, mask, np.where(green, classes.VEGETATION, classes.WALL), model=PRIOR)
    np.testing.assert_array_equal(result.image[green], photo[green])
    assert np.ptp(result.image[mask], axis=1).max() <= 1


def test_a_model_without_copies_gets_a_resized_fill_and_needs_its_labels():
    paper = make_random_model({"texture": {"kind": "paper_texture", "width": 4, "blocks": 0}})
    scene = make_occluded_facade(1, 300, 320)
    result = inpaint(scene.photo, scene.mask, scene.labels, model=paper)
    deep = ~dilate_disk(~scene.mask, 5)
    assert deep.any()
    np.testing.assert_allclose(result.image[deep], result.raw[deep], atol=2)
    assert_results_equal(result, inpaint(scene.truth, scene.mask, scene.truth_labels, model=paper))
    with pytest.raises(InputError, match="needs labels"):
        inpaint(scene.photo, scene.mask, model=paper)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.zeros((8, 9), np.uint8)}, r"RGB.*\(8, 9\)"),
        ({"image": np.zeros((8, 9, 4), np.uint8)}, r"RGB.*\(8, 9, 4\)"),
        ({"image": np.zeros((0, 9, 3), np.uint8)}, r"\(0, 9, 3\)"),
        ({"image": np.zeros((8, 9, 3))}, "uint8 or uint16, got float64"),
        ({"mask": np.zeros((9, 8), bool)}, r"mask.*\(8, 9\), got \(9, 8\)"),
        ({"mask": np.zeros((8, 9))}, "bool or uint8, got float64"),
        ({"mask": np.full((8, 9), 5, np.uint8)}, "ambiguous maximum"),
        ({"mask": None}, "no segmenter"),
        ({"labels": np.full((8, 9), 9)}, "unknown class ids in labels: 9"),
        ({"labels": np.full((8, 9), -1, np.int8)}, "unknown class ids in labels: -1"),
        ({"layout": np.zeros((8, 9))}, "layout must be integer"),
        ({"layout": np.zeros((8, 9, 3), np.uint8)}, "layout must have the image's height and width"),
        ({"dilate": -1}, ">= 0"),
        ({"mask": None, "labels": np.zeros((8, 9), int), "remove": ["cars"]}, "did you mean 'vehicle'"),
    ],
)
def test_inpaint_rejects_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        inpaint(
            **{"image": make_noise((8, 9, 3)), "mask": np.eye(8, 9, dtype=bool), "model": PRIOR} | arguments
        )
