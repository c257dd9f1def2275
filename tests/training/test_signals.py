"""Whatever signal ends a run, the same command resumes it."""

import signal

import pytest
from training_tools import (
    ONE_STAGE,
    ROOT,
    TOY,
    assert_same_state,
    call_before_step,
    load_last_state,
    run_job,
    train,
    write_config_file,
)

from threegan_jax.training import loop
from threegan_jax.training.checkpoints import list_saved_steps


def test_sigkill_at_random_times_ends_bit_identical(reference_run, tmp_path):
    output = run_job(
        [ROOT / "tests/support/kill_and_resume.py", tmp_path / "kills", "--kills=2", "--config", TOY]
    )
    assert "bit-identical" in output


def test_sigterm_and_sigint_save_first_and_the_resume_is_exact(reference_run, tmp_path, capsys):
    for step, number in (2, signal.SIGTERM), (6, signal.SIGINT):
        with pytest.MonkeyPatch.context() as patch:
            call_before_step(patch, step, lambda _, number=number: signal.raise_signal(number))
            assert train(tmp_path, ONE_STAGE, "--config.stages.edges.validations=1") == 1
        stopped = list_saved_steps(tmp_path / "edges/checkpoints")[-1]
        assert step <= stopped < 12
        assert f"stopped at step {stopped} of edges and saved" in capsys.readouterr().err
    assert train(tmp_path, ONE_STAGE) == 0
    assert_same_state(tmp_path, reference_run)


def test_sigterm_during_start_up_ends_both_processes_before_step_0(tmp_path):
    text = """
import signal, time
from threegan_jax.training import run
def open_source(*arguments):
    signal.raise_signal(signal.SIGTERM)
    time.sleep(60)
run.open_source = open_source
"""
    arguments = ["-m", "threegan_jax", "train", "--config", write_config_file(tmp_path, text)]
    output = run_job([*arguments, "--workdir", tmp_path / "run"], processes=2, status=1)
    assert output.count("terminated with no unsaved steps") == 2
    assert not (tmp_path / "run/edges").exists()


def test_sigterm_after_a_stages_last_step_stops_before_the_next_stage(tmp_path, monkeypatch, capsys):
    save = loop.StageLoop._save_checkpoint

    def save_after_sigterm(self):
        if self.step == 12:
            signal.raise_signal(signal.SIGTERM)
        save(self)

    monkeypatch.setattr(loop.StageLoop, "_save_checkpoint", save_after_sigterm)
    assert train(tmp_path) == 1
    assert "stopped before the texture stage" in capsys.readouterr().err
    assert load_last_state(tmp_path)["step"] == 12
