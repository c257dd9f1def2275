"""The arguments of `inpaint` that correct a mask, and the forms in which it takes files."""

import numpy as np
import pytest
from PIL import Image
from segmenter_tools import make_disk, mock_segmenter, render_ids

from threegan_jax import InputError, find_objects, inpaint
from threegan_jax.classes import VEGETATION, WALL
from threegan_jax.inference import segmentation
from threegan_jax.inference.segmentation import VEHICLE
from threegan_jax.inference.snapshot import make_prior_model

SHAPE = 256, 256
TREE, CAR, BOX = (make_disk(SHAPE, *disk) for disk in ((100, 80, 40), (200, 180, 25), (60, 200, 15)))
IDS = np.uint8(np.select([TREE, CAR], [VEGETATION, VEHICLE], WALL))
IMAGE = render_ids(IDS)


def test_keep_overrides_add_mask_and_the_detected_mask(monkeypatch):
    keep = np.indices(SHAPE)[0] < 65
    result = inpaint(IMAGE, model=mock_segmenter(monkeypatch, IDS), dilate=0, add_mask=BOX, keep=keep)
    np.testing.assert_array_equal(result.mask, (TREE | BOX) & ~keep)
    np.testing.assert_array_equal(result.image[~result.mask], IMAGE[~result.mask])


def test_reused_detection_gives_identical_pixels_without_segmenting(monkeypatch):
    model = mock_segmenter(monkeypatch, IDS)
    detection = find_objects(IMAGE, model=model)
    edits = {"add_mask": detection.objects == detection.objects[200, 180], "avoid": BOX, "variant": 1}
    expected = inpaint(IMAGE, model=model, **edits)
    monkeypatch.delattr(segmentation, "predict_probabilities")
    for _ in range(2):
        result = inpaint(IMAGE, model=model, detection=detection, **edits)
        np.testing.assert_array_equal(result.image, expected.image)
    np.testing.assert_array_equal(result.objects, expected.objects)
    assert result.mask[TREE | CAR].all()
    with pytest.raises(InputError, match="detection must have the image's height and width"):
        inpaint(IMAGE[1:], model=model, detection=detection)


@pytest.mark.parametrize("source", ["avoid", "vehicle", "shrub"])
def test_avoided_pixels_and_occluders_are_not_copied_into_a_given_mask(monkeypatch, source):
    mask, red = np.zeros((2, *SHAPE), bool)
    mask[60:200, 100:160], red[:, 160:] = True, True
    image = np.where(red[..., None], np.uint8([255, 0, 0]), np.uint8(150))
    ids = np.uint8(np.where(red & (source == "vehicle"), VEHICLE, WALL))
    model = mock_segmenter(monkeypatch, ids, vegetation_floor=0.4 * red * (source == "shrub"))
    result = inpaint(image, mask, model=model, avoid=red if source == "avoid" else None)
    np.testing.assert_array_equal(result.image[red], image[red])
    assert np.ptp(result.image[mask], axis=1).max() <= 1


def test_unchanged_photo_reports_the_detection_confidence(monkeypatch):
    result = inpaint(IMAGE, model=mock_segmenter(monkeypatch, IDS * 0, vegetation_floor=0.4 * TREE))
    assert not result.mask.any() and result.confidence < 0.5
    assert "may have missed" in result.notes[-1]


def test_paths_and_pil_masks_match_arrays(tmp_path):
    strokes = Image.fromarray(np.where(TREE[..., None], np.uint8([0, 0, 90, 255]), np.uint8(0)))
    strokes.save(tmp_path / "mask.png")
    Image.fromarray(IMAGE).save(tmp_path / "photo.png")
    Image.fromarray(np.minimum(IDS, 7)).save(tmp_path / "labels.png")
    expected = inpaint(IMAGE, TREE, np.minimum(IDS, 7), model=make_prior_model())
    for mask in tmp_path / "mask.png", strokes, Image.fromarray(TREE):
        result = inpaint(str(tmp_path / "photo.png"), mask, tmp_path / "labels.png", model=make_prior_model())
        np.testing.assert_array_equal(result.image, expected.image)
    with pytest.raises(InputError, match=r"missing\.png"):
        inpaint(IMAGE, TREE, keep=tmp_path / "missing.png", model=make_prior_model())


def test_12_bit_values_give_the_16_bit_result_in_their_own_range():
    image = np.uint16(IMAGE) * 16
    result = inpaint(image, TREE, model=make_prior_model())
    expected = inpaint(np.uint16(np.rint(image * (65535 / 4095))), TREE, model=make_prior_model())
    np.testing.assert_array_equal(result.image[~TREE], image[~TREE])
    np.testing.assert_allclose(result.image, expected.image * (4095 / 65535), atol=2)
