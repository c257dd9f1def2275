"""`--add-mask`, `--keep`, `--avoid`, `--wall`, `--variant` and `--edits`, and 12-bit photos."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from command_tools import MASK, PHOTO, read_image, write_image

import threegan_jax
from threegan_jax.inference import snapshot
from threegan_jax.jobs.edits import Edits, get_edits_path, write_edits

ADD_MASK, KEEP, AVOID = np.zeros((3, *MASK.shape), bool)
ADD_MASK[8:24, 96:112] = KEEP[32:48, 32:48] = AVOID[64:, :] = True


def test_options_and_edits_match_the_api(run_command):
    for name, mask in {"add": ADD_MASK, "keep": KEEP, "avoid": AVOID}.items():
        write_image(f"{name}.png", mask)
    write_edits(get_edits_path(Path("edits"), "photo.png"), Edits(ADD_MASK, KEEP, AVOID, variant=1))
    command = "inpaint photo.png --mask mask.png --wall"
    run_command(f"{command} -o a.png --add-mask add.png --keep keep.png --avoid avoid.png --variant 1")
    run_command(f"{command} -o b.png --edits edits")
    options = {"add_mask": ADD_MASK, "keep": KEEP, "avoid": AVOID, "variant": 1, "wall": True}
    expected = threegan_jax.inpaint(PHOTO, MASK, model=snapshot.make_prior_model(), **options)
    np.testing.assert_array_equal(expected.mask, (MASK | ADD_MASK) & ~KEEP)
    np.testing.assert_array_equal(read_image("a.png"), expected.image)
    np.testing.assert_array_equal(read_image("b.png"), expected.image)


@pytest.mark.parametrize("option", ["--add-mask", "--keep", "--avoid", "--edits"])
def test_correction_invalidates_only_its_photos_receipt(run_command, batch_command, option):
    run_command(batch_command)
    write_image("corrections/a.png", ADD_MASK)
    write_edits(get_edits_path(Path("corrections"), "a.png"), Edits(variant=1))
    assert "2 up to date, 1 filled" in run_command(f"{batch_command} {option} corrections")


@pytest.mark.parametrize("option", ["--wall", "--variant 2"])
def test_option_invalidates_all_receipts(run_command, batch_command, option):
    run_command(batch_command)
    assert "3 filled" in run_command(f"{batch_command} {option}")


def test_12_bit_values_in_a_16_bit_file_give_the_8_bit_result(run_command):
    stored = np.rint(PHOTO * (4095 / 255)).astype(np.uint16)
    tifffile.imwrite("photo.tif", stored)
    for name in ("photo.png", "photo.tif"):
        run_command(f"inpaint {name} -o out --mask mask.png")
        run_command(f"segment {name} -o {name}.png", model="both")
    output = tifffile.imread("out/photo.tif")
    np.testing.assert_array_equal(output[~MASK], stored[~MASK])
    assert np.abs(output * (255 / 4095) - read_image("out/photo.png"))[MASK].mean() < 1
    assert np.mean(read_image("photo.tif.png") == read_image("photo.png.png")) > 0.99
