"""A command's start-up: its imports and its compilation cache."""

import os
import subprocess
import sys

import pytest

from threegan_jax.cli.compilation_cache import use_compilation_cache


@pytest.mark.parametrize("command", ["", "inpaint", "segment", "demo"])
def test_help_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "threegan_jax", *command.split(), "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "usage: threegan" in done.stdout
    assert "numpy" not in done.stderr


def test_use_compilation_cache_keeps_the_users_directory(tmp_path, monkeypatch):
    def get_cache_directory(**variables):
        with monkeypatch.context() as fresh_process:
            fresh_process.setattr(os, "environ", variables)
            use_compilation_cache()
        return variables.get("JAX_COMPILATION_CACHE_DIR")

    assert get_cache_directory(XDG_CACHE_HOME=str(tmp_path)) == str(tmp_path / "threegan-jax" / "compiled")
    assert get_cache_directory(XDG_CACHE_HOME=str(tmp_path), JAX_COMPILATION_CACHE_DIR="mine") == "mine"
    (tmp_path / "file").touch()
    assert get_cache_directory(XDG_CACHE_HOME=str(tmp_path / "file")) is None
