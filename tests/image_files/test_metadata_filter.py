"""No metadata that can contain the original image reaches an output."""

import base64
import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from threegan_jax.image_files.encoding import encode_raster
from threegan_jax.image_files.photos import read_photo

RGB = np.full((16, 16, 3), 90, np.uint8)
PREVIEW = np.random.default_rng(0).bytes(600)
ENCODED_PREVIEWS = (PREVIEW[:30], base64.b64encode(PREVIEW)[:40], PREVIEW.hex().encode()[:60])


def make_exif(tag=ExifTags.Base.MakerNote, value=PREVIEW):
    exif = Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.IFD.Exif] = "Lumen", {tag: value}
    return exif.tobytes()


def make_uncompressed_thumbnail_exif():
    first = struct.pack("<HHHI4sI", 1, 271, 2, 4, b"Lum\0", 26)
    second = struct.pack("<HHHIIHHIII", 2, 273, 4, 1, 56, 279, 4, 1, len(PREVIEW), 0)
    return b"Exif\0\0II*\0\x08\0\0\0" + first + second + PREVIEW


def make_xmp(attributes="", children=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:d="urn:drone" d:Yaw="12.5" {attributes}>{children}</rdf:Description>'
        "</rdf:RDF></x:xmpmeta>"
    ).encode()


def make_png_text(keyword, text, compress=False):
    info = PngImagePlugin.PngInfo()
    info.add_text(keyword, text, zip=compress)
    return {"pnginfo": info}


def encode_image(image_format, **options):
    file = io.BytesIO()
    Image.fromarray(RGB).save(file, image_format, **options)
    return file.getvalue()


def encode_tiff(tag):
    file = io.BytesIO()
    tifffile.imwrite(file, RGB, extratags=[(tag, "B", len(PREVIEW), PREVIEW, True)])
    return file.getvalue()


def reencode(tmp_path, content, output_format=None):
    (tmp_path / "photo").write_bytes(content)
    raster = read_photo(tmp_path / "photo").raster
    return encode_raster(raster, output_format or raster.format.replace("AVIF", "PNG"))


RAW_PROFILE = f"\nexif\n{len(make_exif())}\n{make_exif().hex()}\n"
BASE64 = base64.encodebytes(PREVIEW).decode()
FILES = {
    **{
        f"maker notes in {name}": encode_image(name, exif=make_exif())
        for name in ("JPEG", "PNG", "WEBP", "AVIF")
    },
    "uncompressed thumbnail": encode_image("JPEG", exif=make_uncompressed_thumbnail_exif()),
    "unknown EXIF tag": encode_image("JPEG", exif=make_exif(0xC7FF)),
    "user comment": encode_image("JPEG", exif=make_exif(ExifTags.Base.UserComment, bytes(8) + PREVIEW)),
    "JPEG comment": encode_image("JPEG", comment=PREVIEW),
    "JPEG trailer": encode_image("JPEG") + PREVIEW,
    "XMP element": encode_image("JPEG", xmp=make_xmp(children=f"<d:Data>{BASE64}</d:Data>")),
    "XMP attribute": encode_image("WEBP", xmp=make_xmp(f'd:Data="{BASE64.replace("\n", "&#xA;")}"')),
    "PNG raw profile": encode_image("PNG", **make_png_text("Raw profile type exif", RAW_PROFILE, True)),
    "PNG Photoshop profile": encode_image("PNG", **make_png_text("Raw profile type 8bim", RAW_PROFILE)),
    "PNG text": encode_image("PNG", **make_png_text("Preview", BASE64)),
    "PNG trailer": encode_image("PNG") + PREVIEW,
    "private TIFF tag": encode_tiff(65000),
    "Photoshop TIFF tag": encode_tiff(34377),
}


@pytest.mark.parametrize("output_format", [None, "TIFF"])
@pytest.mark.parametrize("name", FILES)
def test_embedded_previews_are_omitted_with_a_note(tmp_path, name, output_format):
    content, notes = reencode(tmp_path, FILES[name], output_format)
    assert not any(preview in content for preview in ENCODED_PREVIEWS)
    assert zlib.compress(RAW_PROFILE.encode())[20:60] not in content
    assert notes[0].startswith("The output omits")


def test_png_raw_profile_becomes_an_exif_chunk(tmp_path):
    content, _ = reencode(tmp_path, FILES["PNG raw profile"])
    assert Image.open(io.BytesIO(content)).getexif()[ExifTags.Base.Make] == "Lumen"


@pytest.mark.parametrize(
    "attributes",
    [
        'xmlns:g="http://ns.adobe.com/hdr-gain-map/1.0/" g:Version="1.0"',
        'xmlns:g="http://ns.google.com/photos/1.0/camera/" g:MicroVideoOffset="600"',
    ],
)
def test_xmp_references_to_omitted_parts_are_removed(tmp_path, attributes):
    content, (note,) = reencode(tmp_path, encode_image("JPEG", xmp=make_xmp(attributes)) + PREVIEW)
    assert Image.open(io.BytesIO(content)).info["xmp"] == make_xmp().replace(b" ></rdf:Description>", b"/>")
    assert "the data after the image" in note
