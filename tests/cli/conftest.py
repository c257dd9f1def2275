from pathlib import Path

import jax
import numpy as np
import pytest
from command_tools import MASK, PHOTO, write_image

from threegan_jax import cli
from threegan_jax.inference import snapshot
from threegan_jax.inference.inpainting import Result
from threegan_jax.jobs import tasks
from threegan_jax.scene import mask_inputs
from threegan_jax.stages import build_stage


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The repeat prior, alone and with a tiny segmenter of random weights."""
    directory = tmp_path_factory.mktemp("models")
    prior = snapshot.make_prior_model()
    snapshot.save_model(prior, directory / "prior")
    tiny = {"kind": "segmenter", "widths": (4, 4, 4), "head": (4, 4, 4)}
    scene = mask_inputs(np.zeros((1, 32, 32, 3)), np.zeros((1, 32, 32, 1)))
    shapes = jax.eval_shape(build_stage(tiny).generator.init, jax.random.key(0), scene)
    rng = np.random.default_rng(0)
    weights = jax.tree.map(lambda x: rng.uniform(0, 0.2, x.shape).astype(x.dtype), shapes)
    both = snapshot.make_model(
        {"segmenter": tiny, **prior.architectures}, {"segmenter": weights, **prior.variables}
    )
    snapshot.save_model(both, directory / "both")
    return directory


@pytest.fixture
def run_command(models, tmp_path, monkeypatch, capsys):
    """Runs a command beside photo.png and mask.png, checks its exit status, and returns its stderr."""
    monkeypatch.chdir(tmp_path)
    write_image("photo.png", PHOTO)
    write_image("mask.png", MASK)

    def run_command(command, status=0, model="prior"):
        code = cli.main([*command.split(), "--model", str(models / model)])
        captured = capsys.readouterr()
        assert (code, captured.out) == (status, ""), captured.err
        return captured.err

    return run_command


@pytest.fixture
def batch_command(run_command, monkeypatch):
    """Three photos with masks. The fill is stubbed as black, since these tests are about files."""

    def fill_black(image, mask, labels, **options):
        return Result(image * ~mask[..., None], image, mask, None, None, 0.5, ())

    monkeypatch.setattr(tasks, "inpaint", fill_black)
    for name in ("a.png", "b.tif", "sub/c.jpg"):
        write_image(f"in/{name}", PHOTO)
        write_image(Path("masks", name).with_suffix(".png"), MASK)
    return "inpaint in -o out --mask masks"
