"""Helpers for the trainer's tests. Importing the fixture `quick_training` applies it to a module."""

import functools
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from threegan_jax import cli
from threegan_jax.datasets import open_source
from threegan_jax.plugins.metrics import CUSTOM_METRICS
from threegan_jax.training import loop, run
from threegan_jax.training.checkpoints import load_latest_checkpoint
from threegan_jax.training.config_file import load_config
from threegan_jax.training.logs import read_metrics

ROOT = Path(__file__).parents[2]
TOY = str(ROOT / "tests/support/toy/toy_config.py")
ONE_STAGE = "--config.order=edges"
EDGES = "--config.stages.edges"

open_cached_source = functools.cache(open_source)


@pytest.fixture(scope="module", autouse=True)
def quick_training(tmp_path_factory):
    """Compiles each program once and with few optimisations, and opens each data source once."""
    settings = {
        "jax_compilation_cache_dir": str(tmp_path_factory.getbasetemp() / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0,
        "jax_disable_most_optimizations": True,
    }
    before = {name: jax.config.values[name] for name in settings}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "open_source", open_cached_source)
        for name, value in settings.items():
            patch.setenv(name.upper(), str(value))
        _configure_jax(settings)
        yield
        _configure_jax(before)
        CUSTOM_METRICS.clear()


def _configure_jax(settings):
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def load_toy_config():
    return load_config(TOY)


def train(workdir, *arguments, config=TOY):
    return cli.main(["train", "--config", str(config), "--workdir", str(workdir), *map(str, arguments)])


def write_config_file(directory, text):
    """Writes the toy config, with `text` run on its first stage, `stage`."""
    header = f"""
import jax.numpy as jnp
from threegan_jax.losses.inputs import Term
from threegan_jax.training.config import loss_config
from threegan_jax.training.config_file import load_config
config = load_config({TOY!r})
config.order = "edges"
stage = config.stages.edges
get_config = lambda: config
"""
    (directory / "mine.py").write_text(header + text)
    return directory / "mine.py"


def load_last_state(workdir, stage="edges"):
    return load_latest_checkpoint(Path(workdir, stage, "checkpoints")).arrays


def assert_same_state(workdir, other, stage="edges", tolerance=0):
    actual, expected = load_last_state(workdir, stage), load_last_state(other, stage)
    assert actual.keys() == expected.keys()
    for path in expected:
        np.testing.assert_allclose(actual[path], expected[path], rtol=0, atol=tolerance, err_msg=path)


def read_validations(directory):
    return {record["step"]: record for record in read_metrics(directory) if record["split"] == "validation"}


def call_before_step(patch, step, action):
    """Calls `action(stage_loop)` just before `step` is dispatched."""
    dispatch = loop.StageLoop._dispatch

    def dispatch_with_action(self):
        if self.step + 1 == step:
            action(self)
        dispatch(self)

    patch.setattr(loop.StageLoop, "_dispatch", dispatch_with_action)


def make_coordinator_variables():
    """Returns the variables that put JAX's coordinator on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    return dict.fromkeys(("JAX_COORDINATOR_ADDRESS", "JAX_COORDINATOR_BIND_ADDRESS"), address)


def run_job(arguments, devices=1, processes=1, status=0):
    """Runs Python as a job of several processes on this machine, and returns their joined output."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    if processes > 1:
        environment |= make_coordinator_variables() | {"JAX_NUM_PROCESSES": str(processes)}
    command = [sys.executable, *map(str, arguments)]
    job = [
        subprocess.Popen(
            command,
            env=environment | {"JAX_PROCESS_ID": str(i)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for i in range(processes)
    ]
    try:
        outputs = [process.communicate(timeout=900)[0] for process in job]
    finally:
        for process in job:
            process.kill()
    assert [process.returncode for process in job] == [status] * processes, "\n".join(outputs)
    return "\n".join(outputs)
