"""Whole runs: stages, `init`, and resuming."""

import jax
import numpy as np
import pytest
from training_tools import EDGES, ONE_STAGE, assert_same_state, load_last_state, read_validations, train

from threegan_jax import cli
from threegan_jax.inference.snapshot import load_model
from threegan_jax.training.checkpoints import list_saved_steps
from threegan_jax.training.validation import read_selection


def assert_same_weights(actual, expected):
    jax.tree.map(np.testing.assert_array_equal, load_model(actual).variables, load_model(expected).variables)


def test_one_stage_trains_on_a_frozen_one_and_runs_are_combined(two_stage_run, tmp_path):
    assert (
        train(tmp_path / "alone", "--config.only=texture", f"--config.init={two_stage_run / 'best/edges'}")
        == 0
    )
    assert_same_state(tmp_path / "alone", two_stage_run, "texture")
    assert not (tmp_path / "alone/edges").exists()

    assert (
        train(tmp_path / "tuned", "--config.only=edges", f"--config.init={two_stage_run / 'best/edges'}") == 0
    )
    assert list(load_model(tmp_path / "tuned").architectures) == ["edges"]
    started_from = read_selection(two_stage_run / "best/edges")["figures"]["error"]
    assert read_validations(tmp_path / "tuned/edges")[0]["error"] == pytest.approx(started_from)

    assert (
        train(tmp_path / "both", "--config.only=none", f"--config.init={two_stage_run},{tmp_path / 'tuned'}")
        == 0
    )
    assert_same_weights(tmp_path / "both/best/edges", tmp_path / "tuned/best/edges")
    assert_same_weights(tmp_path / "both/best/texture", two_stage_run / "best/texture")


def test_init_of_another_architecture_is_rejected(two_stage_run, tmp_path, capsys):
    assert train(tmp_path, f"--config.init={two_stage_run}", f"{EDGES}.model.width=8") == 2
    assert "width is 4 there and 8 here" in capsys.readouterr().err


def test_snapshot_and_work_directory_never_share_a_directory(two_stage_run, capsys):
    assert cli.main(["export", str(two_stage_run), "-o", str(two_stage_run)]) == 2
    assert train(two_stage_run / "best/edges") == 2
    assert "is a snapshot" in capsys.readouterr().err


def test_stage_trains_without_a_critic_in_bfloat16(tmp_path):
    off = [f"{EDGES}.losses.adversarial.weight=0", f"{EDGES}.critic_losses.critic.weight=0"]
    assert train(tmp_path, ONE_STAGE, *off, "--config.precision=bfloat16") == 0
    metrics = read_validations(tmp_path / "edges")
    assert metrics[12]["error"] < metrics[0]["error"] and "loss/adversarial" not in metrics[12]
    assert not any(path.startswith("critic") for path in load_last_state(tmp_path))
    assert {x.dtype.name for x in load_last_state(tmp_path).values()} == {"float32", "int32", "uint32"}


def test_finished_run_exits_0_and_a_larger_budget_extends_it(finished_run, capsys):
    assert train(finished_run, ONE_STAGE) == 0
    assert "already finished" in capsys.readouterr().err
    assert train(finished_run, ONE_STAGE, "--config.stages.edges.steps=20") == 0
    assert "stages.edges.steps: 12 -> 20" in capsys.readouterr().err
    assert load_last_state(finished_run)["step"] == 20
    assert len(list_saved_steps(finished_run / "edges/checkpoints")) == 3


def test_relative_work_directory_saves_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert train("runs/a", ONE_STAGE) == 0
    assert train("runs/a", ONE_STAGE, "--config.stages.edges.steps=20") == 0
    assert load_last_state(tmp_path / "runs/a")["step"] == 20


def test_missing_pretrained_weights_of_a_later_stage_fail_before_step_0(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("THREEGAN_PRETRAINED", str(tmp_path))
    assert train(tmp_path / "run", "--config.stages.texture.vgg=timm/vgg16.tv_in1k") == 1
    assert "cannot load timm/vgg16.tv_in1k" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
