"""Decoding and encoding of photos, against Pillow, OpenCV and tifffile."""

import io
import struct
import subprocess
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, IptcImagePlugin, JpegImagePlugin, PngImagePlugin

from threegan_jax.errors import InputError
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.image_files.encoding import encode_raster
from threegan_jax.image_files.photos import read_photo

RNG = np.random.default_rng(0)
RGB = cv2.resize(RNG.integers(0, 256, (6, 8, 3), np.uint8), (64, 48), interpolation=cv2.INTER_CUBIC)
RGBA16 = RNG.integers(0, 2**16, (48, 64, 4), np.uint16)
HOLE = np.zeros((48, 64), bool)
HOLE[:16, 16:32] = True
ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><dc:title>Hof</dc:title></x:xmpmeta>'
GEOTIFF_TAGS = [
    (33550, "d", 3, (0.05, 0.05, 0.0), True),
    (33922, "d", 6, (0, 0, 0, 365000.5, 5621000.25, 0), True),
    (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 25832), True),
    (34737, "s", 0, "ETRS89 / UTM 32N|", True),
]


def fill_and_encode(path, image_format=None):
    """Fills HOLE with mid grey, and returns the new file and the notes."""
    photo = read_photo(path)
    grey = np.full_like(photo.native_rgb, np.iinfo(photo.native_rgb.dtype).max // 2)
    output = path.with_name("output")
    content, notes = encode_raster(photo.apply_fill(grey, HOLE), image_format or photo.raster.format)
    output.write_bytes(content)
    return output, notes


def assert_filled(after, before):
    assert after.dtype == before.dtype
    np.testing.assert_array_equal(after[~HOLE], before[~HOLE])
    assert (np.atleast_3d(after)[HOLE][:, 0] == np.iinfo(after.dtype).max // 2).all()


def make_camera_exif(orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "Lumen", orientation
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:05:01 10:00:00"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (50.0, 43.0, 30.5)}
    loaded = Image.Exif()
    loaded.load(exif.tobytes())
    return loaded


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *(("a.png", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *(("a.tif", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")),
        *(
            ("a.tif", "RGB", {"compression": c})
            for c in ("tiff_lzw", "packbits", "tiff_adobe_deflate", "jpeg")
        ),
        ("a.tif", "YCbCr", {"compression": "jpeg"}),
        ("a.tif", "RGB", {"big_tiff": True}),
        ("a.webp", "RGB", {"lossless": True}),
        ("a.webp", "RGBA", {"lossless": True, "icc_profile": ICC}),
        ("named wrongly.jpg", "RGB", {"format": "PNG"}),
    ],
)
def test_lossless_formats_round_trip_exactly(tmp_path, name, mode, options):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, **options)
    before = read_photo(tmp_path / name).rgb
    reference = np.asarray(Image.open(tmp_path / name).convert("RGB"))
    np.testing.assert_allclose(before, reference, atol=2 * (options.get("compression") == "jpeg"))
    after = Image.open(fill_and_encode(tmp_path / name)[0])
    assert_filled(np.asarray(after.convert("RGB")), before)
    assert after.format == Image.open(tmp_path / name).format
    assert after.mode == mode or mode in ("1", "P", "YCbCr") or name == "a.webp"


@pytest.mark.parametrize("bands", [1, 3, 4])
def test_uint16_png_round_trips_exactly(tmp_path, bands):
    cv2.imwrite(tmp_path / "a.png", RGBA16[..., :bands])
    after = np.atleast_3d(cv2.imread(fill_and_encode(tmp_path / "a.png")[0], cv2.IMREAD_UNCHANGED))
    assert_filled(after, RGBA16[..., :bands])
    np.testing.assert_array_equal(after[..., 3:], RGBA16[..., 3:bands])
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png").rgb[..., 2], np.rint(RGBA16[..., 0] / 257))


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "rgb", "byteorder": ">"},
        {"photometric": "rgb", "tile": (16, 32), "compression": "zlib", "predictor": True},
        {"photometric": "rgb", "planarconfig": "separate"},
        {"photometric": "minisblack", "planarconfig": "contig"},
    ],
)
def test_geotiff_keeps_its_depth_layout_and_tags(tmp_path, options):
    axis = 0 if options.get("planarconfig") == "separate" else -1
    stored = np.moveaxis(RGBA16[..., :3], -1, axis)
    tifffile.imwrite(
        tmp_path / "a.tif", stored, extratags=GEOTIFF_TAGS, iccprofile=ICC, resolution=(300, 150), **options
    )
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif").native_rgb, RGBA16[..., :3])
    with (
        tifffile.TiffFile(tmp_path / "a.tif") as old,
        tifffile.TiffFile(fill_and_encode(tmp_path / "a.tif")[0]) as new,
    ):
        assert_filled(np.moveaxis(new.asarray(), axis, -1), RGBA16[..., :3])
        for tag in old.pages.first.tags:
            if "Offsets" not in tag.name and "ByteCounts" not in tag.name:
                assert new.pages.first.tags[tag.code].value == tag.value, tag.name


def test_extra_band_is_not_alpha_and_no_data_is_transparent(tmp_path):
    pixels = np.where(HOLE[::-1, :, None], 0, RGBA16)
    no_data = [(42113, "s", 0, "0", True)]
    tifffile.imwrite(
        tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["unspecified"], extratags=no_data
    )
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif").transparent, HOLE[::-1])
    np.testing.assert_array_equal(
        tifffile.imread(fill_and_encode(tmp_path / "a.tif")[0])[~HOLE], pixels[~HOLE]
    )


def test_extra_band_is_predicted_from_the_fill(tmp_path):
    infrared = np.where(HOLE, 0, 255 - RGB[..., 1]).astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([RGB, infrared]), photometric="rgb", extrasamples=[0])
    after = tifffile.imread(fill_and_encode(tmp_path / "a.tif")[0])[..., 3]
    np.testing.assert_array_equal(after, np.where(HOLE, 255 - 127, infrared))


def test_tiff_keeps_its_mask_and_gets_new_overviews(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(RGB, tile=(16, 16))
        writer.write(~HOLE[::-1], photometric="mask", subfiletype=4)
        writer.write(RGB[::2, ::2], subfiletype=1)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif").transparent, HOLE[::-1])
    with tifffile.TiffFile(fill_and_encode(tmp_path / "a.tif")[0]) as file:
        np.testing.assert_array_equal(file.pages[1].asarray(), ~HOLE[::-1])
        assert (file.pages[2].asarray()[HOLE[::2, ::2]] == 127).all()


@pytest.mark.parametrize(
    ("dtype", "white_level", "options"),
    [("uint16", 4095, {"bitspersample": 12}), ("int16", 255, {}), ("float32", 1, {}), ("float64", 255, {})],
)
def test_tiff_value_ranges_are_scaled_and_restored(tmp_path, dtype, white_level, options):
    stored = (RGB / 255 * white_level + 0.5 * ("int" in dtype)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **options)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif").rgb, RGB)
    after = tifffile.imread(fill_and_encode(tmp_path / "a.tif")[0])
    np.testing.assert_array_equal(after[~HOLE], stored[~HOLE], strict=True)
    np.testing.assert_allclose(after[HOLE], white_level / 2, rtol=0.01)


def test_premultiplied_tiff_is_unpremultiplied_for_png(tmp_path):
    stored = np.dstack([RGB // 2, np.full(HOLE.shape, 128, np.uint8)])
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    expected = np.where(HOLE[..., None], 127, RGB)
    np.testing.assert_allclose(
        read_photo(fill_and_encode(tmp_path / "a.tif", "PNG")[0]).rgb, expected, atol=2
    )
    np.testing.assert_allclose(
        tifffile.imread(fill_and_encode(tmp_path / "a.tif")[0])[..., :3], expected // 2, atol=1
    )


def test_one_bit_palette_tiff_is_expanded(tmp_path):
    colormap = np.uint16([[65535, 0], [0, 0], [0, 65535]])
    options = {"photometric": "minisblack", "extratags": [(320, "H", 6, colormap.ravel().tolist(), True)]}
    tifffile.imwrite(tmp_path / "a.tif", HOLE, **options)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(3)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif").rgb, (colormap.T >> 8)[np.uint8(HOLE)])


@pytest.mark.parametrize("stored", [RGB, RGBA16, RGBA16[..., 0]])
def test_jpeg2000_round_trips_exactly(tmp_path, stored):
    cv2.imwrite(tmp_path / "a.jp2", stored)
    before = cv2.imread(tmp_path / "a.jp2", cv2.IMREAD_UNCHANGED)
    assert_filled(cv2.imread(fill_and_encode(tmp_path / "a.jp2")[0], cv2.IMREAD_UNCHANGED), before)


@pytest.mark.parametrize("name", ["a.avif", "a.heic"])
def test_avif_and_heic_are_rotated_once(tmp_path, name):
    image, exif = Image.fromarray(np.rot90(RGB)), make_camera_exif(6).tobytes()
    if name == "a.avif":
        image.save(tmp_path / name, exif=exif, quality=100, subsampling="4:4:4")
    else:
        pillow_heif.from_bytes("RGB", image.size, image.tobytes()).save(
            tmp_path / name, exif=exif, quality=-1, chroma=444
        )
    after = ImageOps.exif_transpose(Image.open(fill_and_encode(tmp_path / name, "PNG")[0]))
    assert np.abs(np.asarray(after, float) - RGB)[~HOLE].mean() < 4
    assert after.getexif()[ExifTags.Base.Make] == "Lumen"


def test_ten_bit_avif_keeps_its_depth(tmp_path):
    stored = RGBA16[..., :3] >> 6
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(stored, level=100, bitspersample=10))
    np.testing.assert_allclose(read_photo(tmp_path / "a.avif").native_rgb / 65535, stored / 1023, atol=0.003)


@pytest.mark.parametrize("mode", ["P", "RGB"])
def test_color_key_stays_transparent(tmp_path, mode):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / "a.png", transparency=image.getpixel((60, 40)))
    transparent = np.asarray(Image.open(tmp_path / "a.png").convert("RGBA"))[..., 3] == 0
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png").transparent, transparent)
    np.testing.assert_array_equal(
        np.asarray(Image.open(fill_and_encode(tmp_path / "a.png")[0]))[..., 3] == 0, transparent
    )


def test_cmyk_fill_matches_the_photos_black_generation(tmp_path):
    black = (255 - RGB.max(axis=-1)) // 2
    cmyk = np.dstack([np.rint(255 - RGB * (255 / (255 - black[..., None]))).astype(np.uint8), black])
    tifffile.imwrite(tmp_path / "a.tif", cmyk, photometric="separated")
    photo = read_photo(tmp_path / "a.tif")
    np.testing.assert_allclose(photo.rgb, RGB, atol=1)
    assert np.abs(photo.apply_fill(RGB, HOLE).pixels - cmyk.astype(float))[HOLE].mean() < 0.5


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_orientation_is_applied_and_preserved(tmp_path, image_format, orientation):
    stored = np.ascontiguousarray(RGB.swapaxes(0, 1)) if orientation > 4 else RGB
    Image.fromarray(stored).save(
        tmp_path / "a", image_format, exif=make_camera_exif(orientation), lossless=True, subsampling=0
    )

    def read_displayed(path):
        with path.open("rb") as file:
            return np.asarray(ImageOps.exif_transpose(Image.open(file)))

    shown = read_displayed(tmp_path / "a")
    np.testing.assert_array_equal(read_photo(tmp_path / "a").rgb, shown)
    for target in (image_format, "TIFF" if image_format == "PNG" else "PNG"):
        after = read_displayed(fill_and_encode(tmp_path / "a", target)[0])
        np.testing.assert_allclose(after, np.where(HOLE[..., None], 127, shown), atol=8 * (target == "JPEG"))


@pytest.mark.parametrize("target", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_metadata_is_carried_between_formats(tmp_path, image_format, target):
    exif, text = make_camera_exif(), PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP)
    if image_format == "TIFF":
        exif[700] = XMP
    Image.fromarray(RGB).save(
        tmp_path / "a", image_format, exif=exif, icc_profile=ICC, xmp=XMP, pnginfo=text, dpi=(300, 300)
    )
    after = Image.open(fill_and_encode(tmp_path / "a", target)[0])
    kept = after.getexif()
    assert (after.format, after.info["icc_profile"], after.info["xmp"]) == (target, ICC, XMP)
    assert kept[ExifTags.Base.Make] == "Lumen"
    assert kept.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] == "2026:05:01 10:00:00"
    assert kept.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] == (50, 43, 30.5)
    if "WEBP" not in (image_format, target):
        assert after.info["dpi"] == pytest.approx((300, 300), abs=0.01)


def test_uint16_png_keeps_gamma_text_and_exif(tmp_path):
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", struct.pack(">I", 55556))
    info.add_text("Author", "Zoë")
    Image.fromarray(RGBA16[..., 0]).save(
        tmp_path / "a.png", pnginfo=info, exif=make_camera_exif(), icc_profile=ICC
    )
    after = Image.open(fill_and_encode(tmp_path / "a.png")[0])
    assert (after.mode, after.info["gamma"], after.info["Author"]) == ("I;16", 0.55556, "Zoë")
    assert (after.info["icc_profile"], after.getexif()[ExifTags.Base.Make]) == (ICC, "Lumen")


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {"quality": 100, "subsampling": 0}),
        ("RGB", {"quality": 60, "subsampling": 1, "progressive": True}),
        ("RGB", {"quality": 90, "subsampling": 2, "comment": b"north wall"}),
        ("RGB", {"keep_rgb": True}),
        ("L", {"quality": 97}),
        ("CMYK", {"quality": 92}),
    ],
)
def test_jpeg_keeps_its_tables_and_subsampling(tmp_path, mode, options):
    Image.fromarray(RGB).convert(mode).save(tmp_path / "a.jpg", **options)
    before, after = Image.open(tmp_path / "a.jpg"), Image.open(fill_and_encode(tmp_path / "a.jpg")[0])
    assert (after.mode, after.quantization, after.info) == (mode, before.quantization, before.info)
    assert JpegImagePlugin.get_sampling(after) == JpegImagePlugin.get_sampling(before)
    assert np.abs(np.asarray(after, float) - np.asarray(before))[~HOLE].mean() < 2.5
    np.testing.assert_allclose(read_photo(tmp_path / "a.jpg").rgb, before.convert("RGB"), atol=1)


def test_jpeg_thumbnails_are_removed_and_captions_kept(tmp_path):
    small = io.BytesIO()
    Image.fromarray(RGB[::4, ::4]).save(small, "JPEG")
    small = small.getvalue()
    main = struct.pack("<HHHI4sI", 1, 271, 2, 4, b"Lum\0", 26)
    preview = struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 56, 514, 4, 1, len(small), 0)
    exif = b"Exif\0\0II*\0\x08\0\0\0" + main + preview + small
    resources = b"Photoshop 3.0\x008BIM\x04\x04\0\0\0\0\0\x08\x1c\x02\x78\0\x03Hof"
    resources += b"8BIM\x04\x0c\0\0" + struct.pack(">I", len(small)) + small
    extra = b"\xff\xed" + struct.pack(">H", len(resources) + 2) + resources
    xmp = XMP.replace(b"<dc:", b"<xmp:Thumbnails>tree</xmp:Thumbnails><dc:")
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif, extra=extra, xmp=xmp)
    assert Image.open(tmp_path / "a.jpg").getexif().get_ifd(ExifTags.IFD.IFD1)
    output, _ = fill_and_encode(tmp_path / "a.jpg")
    after = Image.open(output)
    assert small[-40:] not in output.read_bytes()
    assert not after.getexif().get_ifd(ExifTags.IFD.IFD1)
    assert (after.getexif()[271], after.info["xmp"]) == ("Lum", XMP)
    assert IptcImagePlugin.getiptcinfo(after) == {(2, 120): b"Hof"}


def test_damaged_exif_is_omitted(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=b"Exif\0\0nonsense", dpi=(72, 72))
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    for name in ("a.jpg", "a.png"):
        for image_format in (None, "TIFF"):
            assert read_photo(fill_and_encode(tmp_path / name, image_format)[0]).rgb.shape == RGB.shape


def test_lossy_webp_stays_lossy(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.webp", quality=80)
    output, _ = fill_and_encode(tmp_path / "a.webp")
    assert output.read_bytes()[12:16] == b"VP8 "
    assert (
        np.abs(read_photo(output).rgb - read_photo(tmp_path / "a.webp").rgb.astype(float))[~HOLE].mean() < 3
    )


def test_notes_list_what_the_output_omits(tmp_path):
    tifffile.imwrite(tmp_path / "geo.tif", RGBA16, photometric="rgb", extratags=GEOTIFF_TAGS)
    notes = " ".join(fill_and_encode(tmp_path / "geo.tif", "JPEG")[1])
    assert all(loss in notes for loss in ("transparency", "16-bit", "GeoTIFF"))
    Image.fromarray(RGB).convert("CMYK").save(tmp_path / "cmyk.tif")
    output, notes = fill_and_encode(tmp_path / "cmyk.tif", "PNG")
    assert_filled(np.asarray(Image.open(output)), RGB)
    assert "CMYK" in notes[0]
    Image.fromarray(RGB).save(
        tmp_path / "phone.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))]
    )
    assert "second image" in fill_and_encode(tmp_path / "phone.jpg")[1][0]


@pytest.mark.parametrize(
    ("name", "cause"), [("a.tif", "pages"), ("a.png", "animation"), ("a.webp", "animation")]
)
def test_multi_page_files_are_rejected(tmp_path, name, cause):
    Image.fromarray(RGB).save(tmp_path / name, save_all=True, append_images=[Image.fromarray(~RGB)])
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_photo(tmp_path / name)


def test_lab_tiff_is_rejected(tmp_path):
    tifffile.imwrite(tmp_path / "lab.tif", RGB, photometric="cielab")
    with pytest.raises(InputError, match="CIELAB"):
        read_photo(tmp_path / "lab.tif")


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.95])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "uint16.png"])
def test_truncated_file_is_rejected_by_name(tmp_path, name, fraction):
    cv2.imwrite(tmp_path / name, RGBA16 if name == "uint16.png" else RGB)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match=name):
        read_photo(tmp_path / name)


@pytest.mark.parametrize(("height", "cause"), [(15001, "20000×15001.*300 megapixels"), (12000, "truncated")])
def test_size_limit_is_checked_from_the_header(tmp_path, height, cause):
    Image.new("1", (1, 1)).save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", 20000, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_photo(tmp_path / "a.png")


def test_failed_write_leaves_only_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "a.png", b"old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*a\.png"):
        write_atomically(tmp_path / "a.png", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_uint8_png_does_not_import_imagecodecs(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    script = "import sys; sys.modules['imagecodecs'] = None; from threegan_jax.image_files import photos; "
    subprocess.run(
        [sys.executable, "-c", script + "photos.read_photo(sys.argv[1])", tmp_path / "a.png"], check=True
    )
