"""The real `default` stages, tiny, from prepared data to a filled photo."""

import itertools

import numpy as np
import pytest
from PIL import Image
from training_tools import train

from threegan_jax import cli
from threegan_jax.datasets import Source, procedural
from threegan_jax.training.logs import read_metrics


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """One run serves both tests, as compiling it is slow. Each stage gets its first batch at every step."""
    directory, batches = tmp_path_factory.mktemp("smoke"), Source.batches
    assert cli.main(["prepare", "procedural:12", "--skip-tfds", "-o", str(directory / "data")]) == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Source, "batches", lambda *args: itertools.repeat(next(batches(*args))))
        arguments = ["--data", directory / "data", "--config.source=auto", "--config.log_every=5"]
        assert train(directory / "run", *arguments, config="smoke") == 0
    return directory


def test_prepare_train_export_and_inpaint(directory):
    assert cli.main(["export", str(directory / "run"), "-o", str(directory / "snapshot")]) == 0
    case = procedural.make_occluded_facade(0, 64, 64)
    Image.fromarray(case.photo).save(directory / "photo.png")
    Image.fromarray(case.mask).save(directory / "mask.png")
    files = {"--mask": "mask.png", "--model": "snapshot", "-o": "filled.png"}
    arguments = [f"{flag}={directory / name}" for flag, name in files.items()]
    assert cli.main(["inpaint", str(directory / "photo.png"), *arguments]) == 0

    filled = np.asarray(Image.open(directory / "filled.png"))
    np.testing.assert_array_equal(filled[~case.mask], case.photo[~case.mask])
    assert np.abs(filled.astype(int) - case.truth).mean() < np.abs(case.photo.astype(int) - case.truth).mean()


@pytest.mark.parametrize(
    ("stage", "loss"), [("edges", "cross_entropy"), ("labels", "cross_entropy"), ("texture", "log_error")]
)
def test_each_stages_loss_falls_on_a_fixed_batch(directory, stage, loss):
    losses = [x[f"loss/{loss}"] for x in read_metrics(directory / "run" / stage) if x["split"] == "train"]
    assert losses[-1] < 0.9 * losses[0]
