"""Rasterisation, and writing texels back into each image format."""

from pathlib import Path

import jpeglib
import numpy as np
import pytest
from city_tools import decode_image, encode_image
from PIL import Image
from skimage.measure import points_in_poly

from threegan_jax.city.mesh import Texture
from threegan_jax.city.rasterization import count_coverage, rasterize_indices
from threegan_jax.city.textures import Patch, decode_texture, encode_texture

PIXELS = np.random.default_rng(0).integers(90, 160, (77, 101, 3), np.uint8)
MASK = np.pad(np.ones((26, 28), bool), ((35, 16), (50, 23)))
PATCH = Patch(Texture(Path("a")), *np.nonzero(MASK), np.tile(np.uint8([200, 40, 90]), (MASK.sum(), 1)))


def test_rasterization_matches_scikit_image():
    triangles = np.random.default_rng(0).uniform(-10, 50, (30, 3, 2))
    centres = np.indices((32, 40))[::-1].reshape(2, -1).T + 0.5
    expected = np.array([points_in_poly(centres, triangle).reshape(32, 40) for triangle in triangles])
    np.testing.assert_array_equal(count_coverage(triangles, (32, 40)), expected.sum(0).clip(max=2))
    last_indices = (expected * np.arange(1, 31)[:, None, None]).max(0) - 1
    np.testing.assert_array_equal(rasterize_indices(triangles, (32, 40)), last_indices)


def test_count_coverage_counts_a_shared_edge_once():
    assert (count_coverage(np.array([[[0, 0], [8, 8], [0, 8]], [[8, 8], [0, 0], [8, 0]]]), (8, 8)) == 1).all()


@pytest.mark.parametrize(
    "options",
    [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2, "progressive": True}, {"keep_rgb": True}],
)
def test_jpeg_blocks_away_from_the_patch_keep_their_coefficients(tmp_path, options):
    (tmp_path / "a.jpg").write_bytes(before := encode_image(PIXELS, "JPEG", quality=90, **options))
    (tmp_path / "b.jpg").write_bytes(after := encode_texture(before, "a", [PATCH]))
    old, new = (jpeglib.read_dct(str(tmp_path / name)) for name in ("a.jpg", "b.jpg"))
    changed = np.argwhere((old.Y != new.Y).any((2, 3)))
    assert (changed.min(0).tolist(), changed.max(0).tolist()) == ([4, 6], [7, 9])
    np.testing.assert_array_equal(new.qt, old.qt)
    np.testing.assert_array_equal(decode_image(after)[:30], decode_image(before)[:30])
    np.testing.assert_array_equal(decode_image(after)[:, :46], decode_image(before)[:, :46])
    assert np.abs(decode_image(after)[38:58, 53:75] - PATCH.colors[0].astype(int)).mean() < 5


def test_grey_jpeg_is_patched_in_stored_orientation_without_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    before = encode_image(PIXELS[..., 0], "JPEG", quality=90, exif=exif)
    assert decode_texture(before, "a")[0].shape == PIXELS.shape
    after = encode_texture(before, "a", [PATCH._replace(colors=np.full_like(PATCH.colors, 20))])
    assert b"Exif" not in after and abs(decode_image(after)[MASK].mean() - 20) < 1


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_other_formats_keep_alpha_and_all_other_texels(kind):
    before = encode_image(np.dstack([PIXELS, 255 - PIXELS[..., 0] // 4]), kind)
    expected = decode_image(before).copy()
    expected[MASK, :3] = PATCH.colors
    after = encode_texture(before, "a", [PATCH])
    np.testing.assert_array_equal(decode_image(after), expected)
    assert after[:4] == before[:4]
