"""Locks between runs."""

import errno
import os
import threading

import filelock
import pytest
from training_tools import (
    ONE_STAGE,
    train,
)

from threegan_jax.training.locks import lock_turn_file, lock_work_directory


def test_second_run_on_the_same_work_directory_is_refused(finished_run, capsys):
    with lock_work_directory(finished_run):
        assert train(finished_run, ONE_STAGE) == 2
    assert "another run is training" in capsys.readouterr().err


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_run_continues_where_flock_is_unsupported(finished_run, code, monkeypatch, capsys):
    def raise_unsupported(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", raise_unsupported)
    assert train(finished_run, ONE_STAGE) == 0
    assert "does not support file locks" in capsys.readouterr().err


def test_turn_file_is_held_by_one_run_at_a_time(tmp_path):
    path, stop_requested = tmp_path / "turn", threading.Event()
    path.write_text("kept")
    with lock_turn_file(str(path), stop_requested):
        with pytest.raises(filelock.Timeout):
            filelock.FileLock(path, timeout=0).acquire()
        stop_requested.set()
        with lock_turn_file(str(path), stop_requested):  # a run that must stop does not wait
            pass
    assert path.read_text() == "kept"
