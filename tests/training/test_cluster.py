"""Launchers. Only the `mpirun` test starts processes; the others mock `jax.distributed`."""

import json
import os
import shutil
import subprocess
import sys

import jax
import pytest
from training_tools import ONE_STAGE, TOY, assert_same_state, make_coordinator_variables

from threegan_jax.errors import InputError
from threegan_jax.training import cluster

OPEN_MPI = {
    "OMPI_COMM_WORLD_SIZE": "4",
    "OMPI_COMM_WORLD_RANK": "3",
    "OMPI_COMM_WORLD_LOCAL_SIZE": "2",
    "OMPI_COMM_WORLD_LOCAL_RANK": "1",
    "OMPI_MCA_orte_hnp_uri": "4096.0;tcp://127.0.0.1:1",
}
MPICH = {"PMI_SIZE": "2", "PMI_RANK": "1", "MPI_LOCALNRANKS": "1", "MPI_LOCALRANKID": "0"}
SLURM = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NUM_NODES": "2", "SLURM_LOCALID": "1"}


@pytest.mark.parametrize(
    ("environment", "method", "device_ids"),
    [
        (SLURM, "slurm", [1]),
        (SLURM | {"SLURM_STEP_NUM_NODES": "4", "SLURM_LOCALID": "0"}, "slurm", []),
        (SLURM | {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, "slurm", [2, 3]),
        (SLURM | {"CUDA_VISIBLE_DEVICES": "3"}, "slurm", []),
        (SLURM | {"JAX_LOCAL_DEVICE_IDS": "0"}, "slurm", None),
        (SLURM | OPEN_MPI, "ompi", [1]),
        (MPICH | {"JAX_COORDINATOR_ADDRESS": "127.0.0.1:1"}, "deactivate", []),
    ],
)
def test_get_cluster_options_detects_the_launcher_and_assigns_the_gpus(environment, method, device_ids):
    options = cluster.get_cluster_options(environment)
    assert (options["cluster_detection_method"], options["local_device_ids"]) == (method, device_ids)


@pytest.mark.parametrize(
    "environment", [{}, {"SLURM_STEP_NUM_TASKS": "1"}, OPEN_MPI | {"OMPI_COMM_WORLD_SIZE": "1"}]
)
def test_get_cluster_options_is_none_for_one_process(environment):
    assert cluster.get_cluster_options(environment) is None


def test_mpi_without_a_coordinator_address_is_an_error_and_not_separate_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(InputError, match="JAX_COORDINATOR_ADDRESS"):
        cluster.get_cluster_options(MPICH)


@pytest.mark.parametrize(
    ("is_tpu", "is_backend_started", "platform", "call_count"),
    [(True, False, "Tensorflow", 1), (True, True, "JAX", 0), (False, False, "JAX", 0)],
)
def test_join_cluster_ignores_tpu_ml_platform(is_tpu, is_backend_started, platform, call_count, monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: calls.append(options))
    monkeypatch.setattr(cluster.cloud_tpu_init, "running_in_cloud_tpu_vm", is_tpu)
    monkeypatch.setattr(cluster.xla_bridge, "backends_are_initialized", lambda: is_backend_started)
    monkeypatch.setattr(jax, "process_count", lambda: 1)
    monkeypatch.setenv("TPU_ML_PLATFORM", platform)
    cluster.join_cluster()
    assert calls == [{}] * call_count


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_two_processes_under_mpirun_equal_one(reference_run, tmp_path):
    environment = os.environ | make_coordinator_variables() | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    # The coordinator's host comes from Open MPI, which is limited to the loopback interface below.
    environment["JAX_COORDINATOR_PORT"] = environment.pop("JAX_COORDINATOR_ADDRESS").partition(":")[2]
    launcher = [
        "mpirun",
        "-n",
        "2",
        "--oversubscribe",
        "--bind-to",
        "none",
        "--mca",
        "oob_tcp_if_include",
        "lo",
    ]
    launcher += ["--allow-run-as-root"] if os.geteuid() == 0 else []
    command = [
        sys.executable,
        "-m",
        "threegan_jax",
        "train",
        "--config",
        TOY,
        ONE_STAGE,
        "--workdir",
        tmp_path / "run",
    ]
    job = subprocess.run([*launcher, *command], env=environment, capture_output=True, text=True, timeout=900)
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("edges: kept step") == 1
    assert json.loads((tmp_path / "run/run.json").read_text())["devices"].startswith("2 ×")
    assert_same_state(tmp_path / "run", reference_run, tolerance=1e-4)
    assert not list(tmp_path.glob("cache/threegan-jax/compiled/*"))  # the per-host cache is not used
