"""Damaged, unreadable and unfinished checkpoints."""

import shutil
import time

import numpy as np
from bucket_tools import use_commit_files
from etils import epath
from training_tools import ONE_STAGE, assert_same_state, load_last_state, run_job, train

from threegan_jax.training import checkpoints
from threegan_jax.training.checkpoints import (
    Checkpoint,
    list_saved_steps,
    load_latest_checkpoint,
    save_checkpoint,
)
from threegan_jax.training.logs import read_metrics
from threegan_jax.training.workdir import Workdir


def test_damaged_newest_checkpoint_falls_back_and_ends_the_same(reference_run, finished_run, capsys):
    # Every data file: some are unreferenced, and which is the largest depends on the timing of the writes.
    for path in (finished_run / "edges/checkpoints/12").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert train(finished_run, ONE_STAGE) == 0
    messages = capsys.readouterr().err
    assert "checkpoints/12 is damaged" in messages and "resuming from step 8" in messages
    assert_same_state(finished_run, reference_run)
    assert [x["step"] for x in read_metrics(finished_run / "edges") if x["split"] == "validation"] == [
        0,
        4,
        8,
        12,
    ]


def test_one_flipped_bit_is_detected(tmp_path):
    weights = np.random.default_rng(0).integers(0, 256, 100_000, np.uint8)  # too random to be compressed
    for step in 1, 2:
        save_checkpoint(Workdir(tmp_path).path, Checkpoint(step, 0.0, {"weights": weights}))
    largest = max((tmp_path / "2").rglob("d/*"), key=lambda path: path.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[50_000] ^= 1
    largest.write_bytes(content)
    assert load_latest_checkpoint(tmp_path).step == 1


def test_run_with_no_intact_checkpoint_does_not_restart(finished_run, capsys):
    for directory in (finished_run / "edges/checkpoints").iterdir():
        shutil.rmtree(directory)
        directory.mkdir()
    assert train(finished_run, ONE_STAGE) == 1
    assert "every checkpoint" in capsys.readouterr().err


def save_small_checkpoints(directory, steps):
    for step in steps:
        arrays = {str(index): np.random.default_rng(index).random(2000) for index in range(20)}
        save_checkpoint(epath.Path(directory), Checkpoint(step, 0.0, arrays))


def test_damage_leaves_no_read_pending_on_a_closed_event_loop(tmp_path, capfd):
    save_small_checkpoints(tmp_path, (1, 2))
    for path in (tmp_path / "2").glob("ocdbt.process_0/d/*"):
        path.write_bytes(b"")
    assert load_latest_checkpoint(tmp_path).step == 1
    time.sleep(0.2)
    assert "Event loop is closed" not in capfd.readouterr().err


def test_transient_read_error_does_not_fall_back(tmp_path, monkeypatch):
    save_small_checkpoints(tmp_path, (1, 2))
    restore = checkpoints._restore

    def fail_once(path, step):
        monkeypatch.setattr(checkpoints, "_restore", restore)
        raise ValueError("UNAVAILABLE: connection reset")

    monkeypatch.setattr(checkpoints, "_restore", fail_once)
    assert load_latest_checkpoint(tmp_path).step == 2


def test_unreadable_checkpoint_is_an_io_error_and_not_damage(finished_run, capsys):
    manifest = finished_run / "edges/checkpoints/12/manifest.ocdbt"
    moved = manifest.rename(finished_run / "moved")
    manifest.symlink_to(manifest)  # fails to open for any user, unlike a file without read permission
    assert train(finished_run, ONE_STAGE) == 1
    messages = capsys.readouterr().err
    assert "cannot read the checkpoint" in messages
    assert "delete" not in messages and "falling back" not in messages
    moved.replace(manifest)
    assert load_last_state(finished_run)["step"] == 12


def test_save_interrupted_in_a_bucket_is_ignored_and_replaced(reference_run, tmp_path, monkeypatch, capsys):
    use_commit_files(monkeypatch)
    directory = tmp_path / "edges/checkpoints"
    shutil.copytree(reference_run / "edges/checkpoints/4", directory / "4")
    shutil.copy(reference_run / "run.json", tmp_path)
    for name in "commit_success.txt", "manifest.ocdbt":
        (directory / "4" / name).unlink()
    assert train(tmp_path, ONE_STAGE) == 0
    assert "edges: starting" in capsys.readouterr().err
    assert list_saved_steps(directory) == [4, 8, 12]
    assert_same_state(tmp_path, reference_run)


TWO_PROCESS_SCRIPT = """
import sys, jax
from etils import epath
from threegan_jax.errors import RunError
from threegan_jax.training import checkpoints, cluster

cluster.join_cluster()
for case in "damaged_on_0", "unlisted_on_1", "unreadable_on_1":
    directory = epath.Path(sys.argv[1], case, str(jax.process_index()))
    try:
        result = checkpoints.load_checkpoint_on_all_processes(directory).step
    except RunError:
        result = "error"
    print(f"{case}={result}", flush=True)
"""


def test_two_processes_agree_on_one_step_or_both_fail(tmp_path):
    """Each process reads a copy of its own, as if the hosts' views of a shared directory differed."""
    save_small_checkpoints(tmp_path / "original", (1, 2))
    for case in "damaged_on_0", "unlisted_on_1", "unreadable_on_1":
        for process in "01":
            shutil.copytree(tmp_path / "original", tmp_path / case / process)
    (tmp_path / "damaged_on_0/0/2/manifest.ocdbt").write_bytes(b"")
    shutil.rmtree(tmp_path / "unlisted_on_1/1/2")
    manifest = tmp_path / "unreadable_on_1/1/2/manifest.ocdbt"
    manifest.unlink()
    manifest.symlink_to(manifest)
    lines = run_job(["-c", TWO_PROCESS_SCRIPT, tmp_path], processes=2).splitlines()
    for expected in "damaged_on_0=1", "unlisted_on_1=error", "unreadable_on_1=error":
        assert lines.count(expected) == 2
