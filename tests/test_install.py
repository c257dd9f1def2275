"""A plain, unlocked install inpaints outside the checkout, with no TensorFlow."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from threegan_jax.datasets.procedural import make_occluded_facade

ROOT = Path(__file__).parents[1]


def run_command(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_wheel(directory):
    run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+{ROOT.as_uri()}", cwd=directory)
    return next(directory.glob("*.whl"))


def get_git_url(directory):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize(("version", "get_package"), [("3.14", build_wheel), ("3.15", get_git_url)])
def test_committed_package_installs_and_inpaints(tmp_path, version, get_package):
    if not (python := shutil.which(f"python{version}")):
        pytest.skip(f"Python {version} is not installed")
    run_command(python, "-m", "venv", "env", cwd=tmp_path)
    run_command(tmp_path / "env/bin/pip", "install", "--no-compile", get_package(tmp_path), cwd=tmp_path)
    assert not list(tmp_path.glob("env/lib/*/site-packages/tensorflow"))
    assert list(tmp_path.glob("env/lib/*/site-packages/threegan_jax/configs/default.py"))

    facade = make_occluded_facade(1, 256, 256)
    Image.fromarray(facade.photo).save(tmp_path / "photo.png")
    Image.fromarray(facade.mask).save(tmp_path / "mask.png")
    run_command(
        tmp_path / "env/bin/threegan",
        "inpaint",
        "photo.png",
        "--mask",
        "mask.png",
        "-o",
        "out.png",
        cwd=tmp_path,
    )
    before, after = (
        np.abs(np.int16(x) - facade.truth) for x in (facade.photo, Image.open(tmp_path / "out.png"))
    )
    assert after[facade.mask].mean() < 0.6 * before[facade.mask].mean()
    shutil.rmtree(tmp_path / "env")
