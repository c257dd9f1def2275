"""The run record, and the changes that a resume accepts."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from training_tools import ONE_STAGE, TOY, train, write_config_file

from threegan_jax.training import run
from threegan_jax.training.config_description import describe_config
from threegan_jax.training.config_file import load_config


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--config.seed=1", "seed: 0 -> 1"),
        ("--config.stages.edges.model.width=8", "stages.edges.model.width: 4 -> 8"),
        ("--config.stages.edges.losses.l1.weight=2", "stages.edges.losses.l1.weight: 1.0 -> 2.0"),
    ],
)
def test_incompatible_change_is_refused_and_shown(finished_run, change, message, capsys):
    record = (finished_run / "run.json").read_text()
    assert train(finished_run, ONE_STAGE, change) == 2
    assert message in capsys.readouterr().err
    assert (finished_run / "run.json").read_text() == record


def test_other_data_are_refused_but_an_unstarted_stage_may_change(finished_run, monkeypatch, capsys):
    assert train(finished_run, ONE_STAGE, "--config.stages.texture.batch=2") == 0
    monkeypatch.setattr(run.open_source("procedural", None, 0), "fingerprint", "other")
    assert train(finished_run, ONE_STAGE) == 2
    assert "-> 'other'" in capsys.readouterr().err


def test_record_holds_config_versions_and_data(reference_run):
    record = json.loads((reference_run / "run.json").read_text())
    assert record["config"]["stages"]["edges"]["losses"]["l1"]["function"].endswith("pixels.masked_l1")
    assert record["versions"]["numpy"] == np.__version__
    assert record["data"] == run.open_source("procedural", None, 0).fingerprint


@pytest.mark.parametrize(
    ("file", "old", "new", "status"),
    [
        ("mine.py", "SCALE = 1", "SCALE = 1000", 2),
        ("mine.py", "x.mean", "x.sum", 2),
        ("my_helpers.py", "x * x", "x * x * x", 2),
        ("mine.py", "UNUSED = 1", "UNUSED = 22", 0),
    ],
)
def test_edited_helper_or_constant_of_a_loss_is_refused(finished_run, tmp_path, file, old, new, status):
    (tmp_path / "my_helpers.py").write_text("def square(x): return x * x")
    text = """
SCALE = 1
UNUSED = 1
def reduce_examples(x):
    return SCALE * x.mean((1, 2, 3))
def compute_energy(inputs):
    return Term(reduce_examples(my_helpers.square(inputs.raw)), jnp.ones(len(inputs.raw)))
stage.losses.energy = loss_config(compute_energy, 1)
"""
    path = write_config_file(tmp_path, text)
    path.write_text("import my_helpers\n" + path.read_text())
    record = json.loads((finished_run / "run.json").read_text())
    record["config"] = describe_config(load_config(str(path)))  # as if it had been trained with that loss
    (finished_run / "run.json").write_text(json.dumps(record))
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert train(finished_run, config=path) == status


def test_edited_generator_code_is_refused(finished_run, tmp_path, capsys):
    directory = shutil.copytree(
        Path(TOY).parent, tmp_path / "toy", ignore=shutil.ignore_patterns("__pycache__")
    )
    assert train(finished_run, ONE_STAGE, config=directory / "toy_config.py") == 0
    path = directory / "toy_stage.py"
    path.write_text(path.read_text().replace("nn.tanh", "nn.sigmoid"))
    assert train(finished_run, ONE_STAGE, config=directory / "toy_config.py") == 2
    assert "the code that builds it was edited" in capsys.readouterr().err
