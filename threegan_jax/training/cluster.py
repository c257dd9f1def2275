"""Joins the processes of a multi-process job, and keeps their decisions identical."""

import importlib.util
import json
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax._src import cloud_tpu_init, xla_bridge
from jax.experimental import multihost_utils

from threegan_jax.errors import InputError, RunError

# The variables of Open MPI, and of MPICH and Intel MPI: size, rank, size on this host, rank on this host.
_OPEN_MPI = tuple(f"OMPI_COMM_WORLD_{name}" for name in ("SIZE", "RANK", "LOCAL_SIZE", "LOCAL_RANK"))
_MPICH = ("PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID")


def join_cluster() -> None:
    """Starts `jax.distributed` if the environment indicates that this process is one of several."""
    if jax.distributed.is_initialized():
        return
    options = get_cluster_options(os.environ)
    if options is None:
        if not _may_be_tpu_pod(os.environ):
            return
        if xla_bridge.backends_are_initialized() and jax.process_count() == 1:
            return
        options = {}
    if xla_bridge.backends_are_initialized():
        raise InputError(
            "this job has several processes, so call threegan_jax.training.cluster.join_cluster() "
            "before any JAX computation"
        )
    jax.config.update("jax_enable_preemption_service", False)  # its SIGTERM handler discards the signal
    jax.distributed.initialize(**options)


def get_cluster_options(environment: Mapping[str, str]) -> dict[str, Any] | None:
    """Returns the arguments of `jax.distributed.initialize` for a launcher's variables, or None."""
    if "JAX_COORDINATOR_ADDRESS" in environment and "JAX_PROCESS_ID" in environment:
        if "JAX_NUM_PROCESSES" not in environment:
            raise InputError("JAX_COORDINATOR_ADDRESS and JAX_PROCESS_ID also need JAX_NUM_PROCESSES")
        return {
            "num_processes": int(environment["JAX_NUM_PROCESSES"]),
            "process_id": int(environment["JAX_PROCESS_ID"]),
            "cluster_detection_method": "deactivate",
        }
    for names in (
        _OPEN_MPI,
        _MPICH,
    ):  # before Slurm, whose variables describe mpirun's daemons in an allocation
        if all(name in environment for name in names):
            size, rank, local_size, local_rank = (int(environment[name]) for name in names)
            if size == 1:
                return None
            return {
                "num_processes": size,
                "process_id": rank,
                "local_device_ids": _assign_local_devices(environment, local_size, local_rank),
                "cluster_detection_method": _get_mpi_detection_method(environment),
            }
    if (task_count := int(environment.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        local_size = math.ceil(task_count / int(environment.get("SLURM_STEP_NUM_NODES", 1)))
        local_rank = int(environment.get("SLURM_LOCALID", 0))
        return {
            "local_device_ids": _assign_local_devices(environment, local_size, local_rank),
            "cluster_detection_method": "slurm",
        }
    return None


def _get_mpi_detection_method(environment: Mapping[str, str]) -> str:
    """Returns how JAX finds the coordinator's address."""
    if "JAX_COORDINATOR_ADDRESS" in environment:
        return "deactivate"
    if "OMPI_MCA_orte_hnp_uri" in environment:  # Open MPI before version 5
        return "ompi"
    if importlib.util.find_spec("mpi4py"):
        return "mpi4py"
    raise InputError(
        "this MPI launcher does not name the first host: set JAX_COORDINATOR_ADDRESS=HOST:PORT for every "
        "process, or install mpi4py"
    )


def _assign_local_devices(
    environment: Mapping[str, str], local_size: int, local_rank: int
) -> list[int] | None:
    """Returns this process's GPUs among the visible ones; [] means all. JAX's default is one a process."""
    if "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    if local_size == 1 or "SLURM_GPUS_PER_TASK" in environment:
        return []
    if "CUDA_VISIBLE_DEVICES" not in environment:
        return [local_rank]
    count = len(environment["CUDA_VISIBLE_DEVICES"].split(",")) // local_size  # 0 if already bound per task
    return list(range(local_rank * count, (local_rank + 1) * count))


def _may_be_tpu_pod(environment: Mapping[str, str]) -> bool:
    # TPU_ML_PLATFORM cannot tell: importing TensorFlow overwrites it on any machine.
    return cloud_tpu_init.running_in_cloud_tpu_vm and "," in environment.get("TPU_WORKER_HOSTNAMES", ",")


def is_first_process() -> bool:
    """Returns whether this is the process that writes the files and the log messages."""
    return jax.process_index() == 0


def is_true_on_any_process(value: bool) -> bool:
    """Returns the logical OR of every process's `value`. Every process must call it."""
    return (
        value if jax.process_count() == 1 else bool(multihost_utils.process_allgather(np.array(value)).any())
    )


def run_on_all_processes[T](function: Callable[[], T]) -> T:
    """Returns this process's `function()` when all have finished. If it fails on any, it fails on all."""
    try:
        result = function()
    except Exception:
        is_true_on_any_process(True)
        raise
    if is_true_on_any_process(False):
        raise RunError("another process failed, and its message gives the cause")
    return result


def run_on_first_process[T](function: Callable[[], T]) -> T | None:
    """Like `run_on_all_processes`, but the other processes only wait, and get None."""
    return run_on_all_processes(function if is_first_process() else lambda: None)


def broadcast_result(function: Callable[[], Any]) -> Any:
    """Returns the first process's `function()`, a JSON value, on every process.

    Hosts can see a shared directory differently, so every decision that depends on it goes through here.
    """
    result = run_on_first_process(function)
    if jax.process_count() == 1:
        return result
    content = np.frombuffer(json.dumps(result).encode(), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(content.size)))
    received = multihost_utils.broadcast_one_to_all(np.resize(content, size).astype(np.int32))
    return json.loads(received.astype(np.uint8).tobytes())
