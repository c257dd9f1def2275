"""Orbax checkpoints. They hold plain arrays with no sharding, so they load on any devices."""

import asyncio
import hashlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from threegan_jax.errors import InputError, RunError
from threegan_jax.storage import is_remote
from threegan_jax.training.cluster import broadcast_result, run_on_all_processes, run_on_first_process
from threegan_jax.training.task import TrainState

logger = logging.getLogger(__name__)

VERSION = 1
MAX_TO_KEEP = 3
PATH_SEPARATOR = ":"


class DamagedCheckpointError(RunError):
    """Every file of a checkpoint could be read, but their content is invalid."""


@dataclass(frozen=True)
class Checkpoint:
    step: int
    seconds: float  # of training so far
    arrays: dict[str, np.ndarray]  # the state's leaves, by path

    @classmethod
    def from_state(cls, state: TrainState, seconds: float) -> Self:
        return cls(int(state.step), seconds, _flatten_state(state))

    def to_state(self, template: TrainState) -> TrainState:
        """Returns the arrays in the structure of `template`, whose leaves give the expected shapes."""
        leaves = _flatten_state(template)
        expected, actual = ({path: x.shape for path, x in tree.items()} for tree in (leaves, self.arrays))
        for path in sorted(expected | actual):
            if expected.get(path) != actual.get(path):
                raise InputError(
                    f"the checkpoint does not fit the networks or optimisers: {path} is "
                    f"{actual.get(path, 'missing')}, and should be {expected.get(path, 'absent')}"
                )
        return jax.tree.unflatten(jax.tree.structure(template), [self.arrays[path] for path in leaves])


def list_saved_steps(directory: epath.Path) -> list[int]:
    """Returns the steps of the finalized checkpoints in `directory`, in ascending order."""
    if is_remote(directory) and not directory.exists():
        return []
    try:  # a local `exists` would be false after an I/O error too, and the stage would restart
        paths = [path for path in directory.iterdir() if path.name.isdigit()]
    except FileNotFoundError:
        return []
    # In a bucket, Orbax writes under the final name, and adds a commit file last.
    return sorted(int(path.name) for path in paths if ocp.utils.is_checkpoint_finalized(path))


def save_checkpoint(directory: epath.Path, checkpoint: Checkpoint) -> None:
    """Writes `checkpoint` atomically, and then deletes all but the newest MAX_TO_KEEP."""
    directory.mkdir(parents=True, exist_ok=True)
    _delete_other_steps(directory, [step for step in list_saved_steps(directory) if step < checkpoint.step])
    arrays = {"seconds": np.array(checkpoint.seconds, np.float64), **checkpoint.arrays}
    tree = {"version": np.array(VERSION), "digest": _compute_digest(arrays), **arrays}
    with _make_checkpointer() as checkpointer:
        checkpointer.save(directory / str(checkpoint.step), tree)
    _delete_other_steps(directory, list_saved_steps(directory)[-MAX_TO_KEEP:])


def load_latest_checkpoint(directory: epath.Path) -> Checkpoint | None:
    """Returns the newest undamaged checkpoint, or None if there is none at all. An I/O error is raised."""
    steps = list_saved_steps(directory)
    for step in reversed(steps):
        try:
            return load_checkpoint(directory, step)
        except DamagedCheckpointError as error:
            logger.warning("%s; falling back to the one before", error)
    if steps:
        raise RunError(
            f"every checkpoint in {directory} is damaged; delete that directory to restart the stage"
        )
    return None


def load_checkpoint_on_all_processes(directory: epath.Path) -> Checkpoint | None:
    """Returns the first process's `load_latest_checkpoint`. The others load that step, or all fail."""
    checkpoint = run_on_first_process(lambda: load_latest_checkpoint(directory))
    step = broadcast_result(lambda: checkpoint.step if checkpoint else None)
    return (
        None if step is None else run_on_all_processes(lambda: checkpoint or load_checkpoint(directory, step))
    )


def load_checkpoint(directory: epath.Path, step: int) -> Checkpoint:
    """Returns the checkpoint of `step`.

    Orbax and TensorStore raise the same exception types for invalid content and for failed reads. So after a
    failure the files are copied to a temporary directory: an error while copying is an I/O error, and an
    error while restoring the copy is damage.
    """
    path = directory / str(step)
    try:
        return _restore(path, step)
    except InputError, MemoryError:
        raise
    except Exception as error:
        logger.debug("restoring %s from a local copy after %r", path, error)
    with tempfile.TemporaryDirectory(prefix="threegan-") as temporary_directory:
        copy = epath.Path(temporary_directory, path.name)
        try:
            _copy_directory(path, copy)
        except Exception as error:  # each file system backend has its own exception types
            raise RunError(
                f"cannot read the checkpoint {path}: {error}. It is not known to be damaged, and nothing was "
                "changed; the same command resumes once it is readable"
            ) from error
        try:
            return _restore(copy, step)
        except InputError, MemoryError:
            raise
        except Exception as error:
            cause = str(error).partition("\n")[0][:200] or type(error).__name__
            raise DamagedCheckpointError(f"the checkpoint {path} is damaged ({cause})") from error


class _JoiningNumpyHandler(ocp.type_handlers.NumpyHandler):
    """Waits for every array's read or write before it raises the first error.

    Orbax closes its event loop at the first error. Each TensorStore operation that is still pending then
    reports "Event loop is closed" from another thread.
    """

    async def deserialize(self, infos: Sequence[Any], args: Sequence[Any] | None = None) -> list[np.ndarray]:
        read = super().deserialize
        reads = [read([info], [args[index]] if args else None) for index, info in enumerate(infos)]
        return [array for (array,) in await _gather_all(reads)]

    async def _background_serialize(
        self, values: Sequence[Any], infos: Sequence[Any], args: Any = None
    ) -> None:
        write = super()._background_serialize
        await _gather_all(
            [write([x], [info], [arg]) for x, info, arg in zip(values, infos, args, strict=True)]
        )


async def _gather_all(operations: list[Any]) -> list[Any]:
    results = await asyncio.gather(*operations, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


def _restore(path: epath.Path, step: int) -> Checkpoint:
    with _make_checkpointer() as checkpointer:
        arrays = dict(checkpointer.restore(path))
    version, digest = int(arrays.pop("version")), arrays.pop("digest")
    if version != VERSION:
        raise InputError(f"the checkpoint of step {step} has format version {version}; expected {VERSION}")
    if not np.array_equal(digest, _compute_digest(arrays)):
        raise ValueError("its checksum is wrong")
    return Checkpoint(step, float(arrays.pop("seconds")), arrays)


def _copy_directory(source: epath.Path, destination: epath.Path) -> None:
    def list_files(directory: epath.Path) -> Iterator[epath.Path]:
        (destination / directory.relative_to(source)).mkdir()
        for path in directory.iterdir():
            yield from list_files(path) if path.is_dir() else [path]

    def copy_file(path: epath.Path) -> None:
        (destination / path.relative_to(source)).write_bytes(path.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(copy_file, list_files(source)))


def _make_checkpointer() -> ocp.Checkpointer:
    """Returns a checkpointer that waits for no other process."""
    index = jax.process_index()
    options = ocp.options.MultiprocessingOptions(
        primary_host=index, active_processes={index}, barrier_sync_key_prefix=f"process{index}"
    )
    registry = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, _JoiningNumpyHandler()), (jax.Array, ocp.type_handlers.ArrayHandler())
    )
    handler = ocp.PyTreeCheckpointHandler(type_handler_registry=registry, multiprocessing_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=options)


def _delete_other_steps(directory: epath.Path, steps: list[int]) -> None:
    """Deletes every subdirectory but those of `steps`, including the remains of an interrupted save."""
    for path in list(directory.iterdir()):
        if path.is_dir() and path.name not in map(str, steps):
            path.rmtree()


def _flatten_state(state: TrainState) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator=PATH_SEPARATOR): leaf for path, leaf in leaves}


def _compute_digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for path in sorted(arrays):
        digest.update(path.encode() + np.asarray(arrays[path]).tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
