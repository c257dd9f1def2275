"""Masks and labels in every saved form give the clean file's array."""

import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.image_files.labels import read_labels, write_labels
from threegan_jax.image_files.masks import convert_mask, read_mask

MASK = np.zeros((96, 128), bool)
MASK[20:60, 34:] = True
WHITE = MASK * np.uint8(255)
PHOTO = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
LEFT = np.arange(128)[None, :, None] < 64
TWO_COLORS = np.where(LEFT, [36, 120, 40], [250, 50, 83])
IDS = np.uint8([[0, 1, 2, 3], [4, 5, 6, 7], [255, 0, 3, 3]]).repeat(32, 0).repeat(32, 1)
LABEL_COLORS = classes.PALETTE[IDS]


def paint_mask(background, paint):
    return np.where(MASK[..., None], paint, background).astype(np.uint8)


def make_palette_image(indices, palette):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(np.uint8(palette).tobytes())
    return image


def write_image(path, image, **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


MASKS = {
    "1-bit.png": MASK,
    "1-bit.tif": MASK,
    "ones.png": np.uint8(MASK),
    "instances.png": np.uint8(MASK * np.arange(128) // 32),
    "white.png": WHITE,
    "white.bmp": WHITE,
    "white.gif": WHITE,
    "noisy.jpg": WHITE,
    "noisy.webp": WHITE,
    "soft.png": np.where(
        MASK, *(f(cv2.blur(WHITE, (9, 9)), t) for f, t in ((np.maximum, 128), (np.minimum, 127)))
    ),
    "uint16.png": MASK * np.uint16(65535),
    "uint16 ones.png": np.uint16(MASK),
    "float.tif": np.float32(MASK),
    "rgb.png": paint_mask([0, 0, 0], [255, 255, 255]),
    "blue on black.png": paint_mask([0, 0, 0], [0, 0, 255]),
    "red on white.png": paint_mask([255, 255, 255], [255, 0, 0]),
    "viridis.png": paint_mask([68, 1, 84, 255], [253, 231, 37, 255]),
    "opaque.png": paint_mask([0, 0, 0, 255], [255, 255, 255, 255]),
    "palette.png": make_palette_image(MASK, [[0, 0, 0], [128, 0, 0]]),
    "white first.png": make_palette_image(~MASK, [[255, 255, 255], [0, 0, 0]]),
    "colourless palette.png": make_palette_image(MASK, np.zeros((2, 3))),
    "black strokes.png": paint_mask([0, 0, 0, 0], [0, 0, 0, 255]),
    "faint strokes.png": paint_mask([255, 255, 255, 0], [255, 0, 0, 100]),
    "strokes of many colours.png": np.dstack([np.uint8(PHOTO > 127) * 255, WHITE])
    .clip([0, 0, 255, 0], 255)
    .astype(np.uint8),
    "grey and alpha.png": paint_mask([255, 0], [255, 255]),
    "erased photo.png": np.dstack([PHOTO, ~WHITE]),
    "two colours.png": paint_mask([0, 0, 0], TWO_COLORS),
    "two colours on white.png": paint_mask([255, 255, 255], TWO_COLORS),
    "black and red on white.png": paint_mask([255, 255, 255], np.where(LEFT, [0, 0, 0], [255, 0, 0])),
    "green on white.png": paint_mask([255, 255, 255], [34, 177, 76]),
    "void outline.png": np.where(cv2.erode(WHITE, np.ones((5, 5))), 1, WHITE).astype(np.uint8),
    "small and large ids.png": np.uint16(MASK * np.where(LEFT[..., 0], 1, 26001)),
    "logits.tif": np.float32(MASK * 9.5 - 6),
    "erased bright photo.png": np.dstack([np.where(LEFT, 255, PHOTO | 224).astype(np.uint8), ~WHITE]),
    "erased canvas.png": paint_mask([0, 0, 0, 255], [0, 0, 0, 0]),
    "half size.png": WHITE[::2, ::2],
    "triple size.png": WHITE.repeat(3, 0).repeat(3, 1),
}


@pytest.mark.parametrize("name", MASKS)
def test_read_mask_gives_the_same_mask_for_each_form(tmp_path, name):
    np.testing.assert_array_equal(read_mask(write_image(tmp_path / name, MASKS[name]), MASK.shape), MASK)


def test_read_mask_inverts_a_miniswhite_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", ~MASK, photometric="miniswhite")
    np.testing.assert_array_equal(read_mask(tmp_path / "a.tif"), MASK)


@pytest.mark.parametrize(
    ("value", "hidden"),
    [([0], False), ([1], True), ([255], True), ([0, 0, 0, 255], False), ([255, 255, 255, 0], False)],
)
def test_read_mask_handles_uniform_images(tmp_path, value, hidden):
    assert (read_mask(write_image(tmp_path / "a.png", paint_mask(value, value).squeeze())) == hidden).all()


@pytest.mark.parametrize(("read", "clean"), [(read_mask, MASK), (read_labels, IDS)])
def test_orientation_is_applied(tmp_path, read, clean):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    np.testing.assert_array_equal(read(write_image(tmp_path / "a.png", np.rot90(clean), exif=exif)), clean)


@pytest.mark.parametrize("read", [read_mask, read_labels])
def test_other_aspect_ratio_is_rejected_with_both_sizes(tmp_path, read):
    path = write_image(tmp_path / "a.png", np.uint8(MASK))
    assert read(path, shape=(1001, 1333)).shape == (1001, 1333)
    with pytest.raises(InputError, match=r"a\.png is 128×96.*96×128"):
        read(path, shape=(128, 96))


@pytest.mark.parametrize(("name", "image"), [("photo.png", PHOTO[..., 0]), ("ones.jpg", np.uint8(MASK))])
def test_read_mask_rejects_a_photo_and_noise(tmp_path, name, image):
    with pytest.raises(InputError, match=name):
        read_mask(write_image(tmp_path / name, image))


def test_read_mask_rejects_a_faint_probability_map(tmp_path):
    with pytest.raises(InputError, match=r"highest value is 0\.02"):
        read_mask(write_image(tmp_path / "a.tif", np.float32(MASK * 0.02)))


def test_read_mask_names_the_colors_if_no_background_is_clear(tmp_path):
    halves = np.where(LEFT, np.uint8([255, 0, 0]), np.uint8([0, 0, 255])).repeat(96, 0)
    with pytest.raises(InputError, match=r"#ff0000 \(50%\), #0000ff \(50%\)"):
        read_mask(write_image(tmp_path / "a.png", halves))


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "CMYK", "I", "F"])
def test_convert_mask_accepts_each_pillow_mode(mode):
    np.testing.assert_array_equal(convert_mask(Image.fromarray(WHITE).convert(mode)), MASK)


LABELS = {
    "ids.png": IDS,
    "uint16.png": np.uint16(IDS),
    "int32.tif": np.int32(IDS),
    "float.tif": np.float32(IDS),
    "ids as rgb.png": np.dstack([IDS] * 3),
    "ids as a palette of greys.png": make_palette_image(~IDS, np.arange(256)[::-1].repeat(3)),
    "colours.png": LABEL_COLORS,
    "our palette.tif": make_palette_image(IDS, classes.PALETTE),
    "renumbered palette.png": Image.fromarray(LABEL_COLORS).quantize(),
    "another palette.png": make_palette_image(IDS, PHOTO[:2]),
    "transparent layer.png": np.dstack(
        [np.where(IDS[..., None] == 255, PHOTO, LABEL_COLORS), (IDS != 255) * np.uint8(255)]
    ),
    "small.png": IDS[::32, ::32],
}


@pytest.mark.parametrize("name", LABELS)
def test_read_labels_gives_the_same_ids_for_each_form(tmp_path, name):
    np.testing.assert_array_equal(
        read_labels(write_image(tmp_path / name, LABELS[name]), shape=IDS.shape), IDS
    )


@pytest.mark.parametrize("scheme", ["threegan", "artdeco", "cmp"])
def test_written_labels_are_ids_under_any_class_map(tmp_path, scheme):
    write_labels(tmp_path / "a.png", IDS)
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), IDS)
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png", scheme), IDS)


@pytest.mark.parametrize(
    ("image", "listed"),
    [
        (np.uint8([[0, 9, 77]]), "9, 77"),
        (np.uint8([[classes.PALETTE[0], [1, 2, 254]]]), "#0102fe"),
        (make_palette_image([[0, 1]], [classes.PALETTE[classes.WINDOW], [1, 2, 254]]), "#0102fe"),
        (make_palette_image([[1, 2]], [[0, 0, 0], [128, 0, 0], [128, 0, 128]]), "#800000, #800080.*etrims"),
        (PHOTO, r"and \d+ more"),
    ],
)
def test_read_labels_lists_unknown_values(tmp_path, image, listed):
    with pytest.raises(InputError, match=f"a.png has unknown values: .*{listed}"):
        read_labels(write_image(tmp_path / "a.png", image))


def test_read_labels_accepts_any_value_on_ignored_pixels(tmp_path):
    path = write_image(tmp_path / "a.png", np.where(MASK[..., None], PHOTO, LABEL_COLORS))
    np.testing.assert_array_equal(read_labels(path, ignored=MASK), np.where(MASK, 255, IDS))


@pytest.mark.parametrize("text", ["-1 0 1 2\n3 4 5 6\n", "\ufeff-1.0\t0.0\t1.0\t2e0 \r\n3 4 5 6\r\n\r\n"])
def test_read_labels_parses_text_matrices(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert read_labels(tmp_path / "a.txt", "artdeco").tolist() == [[255, 2, 3, 4], [3, 0, 6, 1]]


def test_read_labels_uses_a_json_class_map(tmp_path):
    entries = {"#FF0000": "Window", "0, 9, 0": "vegetation", "300": "door", "0": "unlabelled"}
    (tmp_path / "map.json").write_text(json.dumps(entries), "utf-16")
    colours = write_image(tmp_path / "colours.png", np.uint8([[[255, 0, 0], [0, 9, 0]]]))
    assert read_labels(colours, tmp_path / "map.json").tolist() == [[3, 5]]
    assert read_labels(
        write_image(tmp_path / "ids.png", np.uint16([[300, 0]])), tmp_path / "map.json"
    ).tolist() == [[2, 255]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"1": "tree"}', "unknown class 'tree'.*vegetation"),
        ('{"1": "wall", "1": "door"}', "two classes"),
        ('{"300,0,0": "wall"}', "nor a colour"),
        ('["wall"]', "one object"),
        ("1,wall", "line 1"),
    ],
)
def test_invalid_class_map_is_rejected_with_the_cause(tmp_path, text, cause):
    (tmp_path / "map.json").write_text(text)
    with pytest.raises(InputError, match=f"map.json.*{cause}"):
        read_labels(write_image(tmp_path / "a.png", IDS), tmp_path / "map.json")


@pytest.mark.parametrize(
    ("name", "pattern", "absent"),
    [
        ("cmp", "base/*.png", {"roof", "vegetation", "sky", "other"}),
        ("ecp", "masks/*", {"vegetation", "other"}),
        ("etrims", "annotations/*/*", {"roof", "railing"}),
        ("labelmefacade", "labels/*", {"roof", "railing"}),
        ("artdeco", "labels/*", {"vegetation", "other"}),
    ],
)
def test_read_labels_maps_the_public_data_sets(real_data, name, pattern, absent):
    paths = sorted(real_data(name).glob(pattern))[:20]
    counts = sum(np.bincount(read_labels(path, name).ravel(), minlength=256) for path in paths)
    assert {classes.NAMES[index] for index in range(classes.COUNT) if not counts[index]} == absent
    assert counts[list(classes.BUILDING)].argmax() == classes.WALL


def test_convert_mask_rejects_a_large_cut_out_of_foliage():
    opaque = np.tile(np.arange(128) < 64, (96, 1))
    foliage = PHOTO // 4 + np.uint8([20, 90, 10])
    with pytest.raises(InputError, match="no clear background"):
        convert_mask(Image.fromarray(np.dstack([foliage, opaque * np.uint8(255)])))
