"""Budgets and failures inside a stage."""

import resource
import shutil
import signal

import numpy as np
import pytest
from training_tools import (
    ONE_STAGE,
    assert_same_state,
    call_before_step,
    load_last_state,
    train,
    write_config_file,
)

from threegan_jax.errors import InputError
from threegan_jax.inference.snapshot import load_model
from threegan_jax.training import loop
from threegan_jax.training.checkpoints import list_saved_steps, load_latest_checkpoint, save_checkpoint
from threegan_jax.training.logs import read_metrics


def test_reducing_the_budget_of_a_stopped_run_ends_it_with_a_snapshot(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        call_before_step(patch, 1, lambda _: signal.raise_signal(signal.SIGTERM))
        assert train(tmp_path, ONE_STAGE) == 1
    with pytest.raises(InputError, match="no weights"):
        load_model(tmp_path)
    assert train(tmp_path, ONE_STAGE, "--config.stages.edges.steps=1") == 0
    assert list(load_model(tmp_path).architectures) == ["edges"]


def test_budget_in_minutes_counts_the_time_before_a_resume(finished_run, monkeypatch):
    seconds = load_latest_checkpoint(finished_run / "edges/checkpoints").seconds
    with pytest.MonkeyPatch.context() as patch:
        call_before_step(
            patch,
            13,
            lambda self: setattr(self.stopwatch, "_accumulated_seconds", self.stopwatch.seconds + 600),
        )
        assert (
            train(finished_run, ONE_STAGE, f"--config.stages.edges.minutes={10 + seconds / 60 - 1e-6}") == 0
        )
    assert load_last_state(finished_run)["step"] == 13
    assert read_metrics(finished_run / "edges")[-1]["split"] == "validation"


def test_full_disk_stops_the_run_and_keeps_the_last_checkpoint(reference_run, tmp_path, capsys):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def save_with_file_size_limit(directory, checkpoint):
        try:
            if checkpoint.step > 4:
                resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
            save_checkpoint(directory, checkpoint)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "save_checkpoint", save_with_file_size_limit)
        assert train(tmp_path, ONE_STAGE) == 1
    assert "If the disk is full" in capsys.readouterr().err
    assert list_saved_steps(tmp_path / "edges/checkpoints") == [4]
    assert train(tmp_path, ONE_STAGE) == 0
    assert_same_state(tmp_path, reference_run)
    assert sorted(path.name for path in (tmp_path / "edges/checkpoints").iterdir()) == ["12", "4", "8"]


def test_non_finite_loss_is_named_and_reaches_no_checkpoint(tmp_path, capsys):
    config = write_config_file(
        tmp_path,
        """
def unstable(inputs):
    value = inputs.raw.mean((1, 2, 3)) * jnp.where(inputs.step == 7, jnp.nan, 1)
    return Term(value, jnp.ones_like(value))
stage.losses.unstable = loss_config(unstable, 0.1)
""",
    )
    assert train(tmp_path / "run", config=config) == 1
    messages = capsys.readouterr().err
    assert "non-finite (NaN or infinite) loss/unstable" in messages and "at step 8 of edges" in messages
    assert list_saved_steps(tmp_path / "run/edges/checkpoints") == [4]
    assert np.isfinite(load_model(tmp_path / "run").variables["edges"]["params"]["Dense_0"]["bias"]).all()

    config.write_text(config.read_text().replace("== 7", "== 99"))
    assert train(tmp_path / "run", config=config) == 2
    assert "losses.unstable.function" in capsys.readouterr().err


def test_loss_of_weight_0_is_logged_from_a_resume_on_and_changes_no_weight(
    reference_run, finished_run, tmp_path
):
    shutil.rmtree(finished_run / "edges/checkpoints/12")
    text = """
def report_constant(inputs, value):
    return Term(inputs.raw.mean((1, 2, 3)) * 0 + value, jnp.ones(len(inputs.raw)))
stage.losses.three = loss_config(report_constant, 0, log=True, value=3.0)
stage.losses.undefined = loss_config(report_constant, 0, log=True, value=jnp.nan)
"""
    assert train(finished_run, config=write_config_file(tmp_path, text)) == 0
    records = [x for x in read_metrics(finished_run / "edges") if x["step"] == 12]
    assert [(x["loss/three"], "loss/undefined" in x) for x in records] == [(3.0, False)] * 2
    assert_same_state(finished_run, reference_run)
