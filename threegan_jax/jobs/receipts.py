"""Receipts: content hashes of what each finished job read and wrote, so that a rerun can skip it."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from threegan_jax import __version__
from threegan_jax.jobs.journal import Journal
from threegan_jax.jobs.outputs import hash_bytes, hash_file
from threegan_jax.jobs.report import Outcome

if TYPE_CHECKING:
    from threegan_jax.inference.snapshot import Model

RECEIPTS_NAME = ".threegan-receipts.jsonl"
VERSION = 2
# Version 1 recorded only the names of the steps. It wrote them in order, directly before the output.
_VERSION_1_WRITE_TIME_NS = 120 * 10**9


@dataclass(frozen=True)
class Receipt:
    """One finished job. Files are keyed by role or relative path, so directories can be moved.

    Attributes:
        settings: from `hash_settings`.
        inputs: from `hash_files`, called before the files are read, so that a later change is detected.
        outputs: the digests that `OutputWriter.write` returned.
        outcome: what the job reported, which a rerun reports again.
    """

    settings: str
    inputs: Mapping[str, str | None]
    outputs: Mapping[str, str]
    outcome: Outcome

    def is_current(self, settings: str, inputs: Mapping[str, str | None]) -> bool:
        """Returns whether the job ran with the same `settings` and `inputs`."""
        return (self.settings, self.inputs) == (settings, inputs)

    def find_modified(self, outputs: Mapping[str, Path]) -> list[str]:
        """Returns the keys of those `outputs` that are missing, modified, or not in this receipt."""
        return [key for key, path in outputs.items() if hash_file(path) != self.outputs.get(key, "")]


class Receipts:
    """The receipts of the output directory `directory`, by job name. Threads and shards may share them."""

    def __init__(self, directory: Path) -> None:
        self._journal = Journal(directory / RECEIPTS_NAME, version=VERSION)
        self._journal.create()
        self._records = self._journal.read()

    def get(self, name: str) -> Receipt | None:
        """Returns the receipt that job `name` had at construction. One of version 1 is never current."""
        if (record := self._records.get(name)) is None:
            return None
        if record["version"] == 1:
            return Receipt("", {}, {}, record["outcome"])
        return Receipt(record["settings"], record["inputs"], record["outputs"], record["outcome"])

    def add(self, name: str, receipt: Receipt) -> None:
        """Appends `receipt` for job `name`."""
        self._journal.append([{"photo": name, **asdict(receipt)}])

    def compact(self) -> None:
        """Removes superseded receipts from the file."""
        self._journal.compact()

    def find_version_1_outputs(self, name: str, output: Path, steps: Mapping[str, Path]) -> list[Path]:
        """Returns those of `output` and `steps` that match a version-1 receipt for `name`."""
        record = self._records.get(name)
        if record is None or record["version"] != 1:
            return []
        size, next_time = record["output"]
        earliest_time = next_time - _VERSION_1_WRITE_TIME_NS
        status = output.stat() if output.is_file() else None
        paths = [output] if status and (status.st_size, status.st_mtime_ns) == (size, next_time) else []
        for path in (steps[step] for step in reversed(record["steps"]) if step in steps):
            if path.is_file() and earliest_time <= path.stat().st_mtime_ns <= next_time:
                next_time = path.stat().st_mtime_ns
                paths.append(path)
        return paths


def hash_files(paths: Mapping[str, Path]) -> dict[str, str | None]:
    """Returns the digest of each of `paths` under the same key, or None for a missing file."""
    return {key: hash_file(path) for key, path in paths.items()}


def hash_settings(options: object, model: Model) -> str:
    """Returns a digest of the package version, `repr(options)`, and `model` with its weights."""
    import jax

    digest = hashlib.sha256(model.description.encode())
    for array in jax.tree.leaves(model):
        digest.update(np.asarray(array).tobytes())
    return hash_bytes(f"{__version__} {options!r} {digest.hexdigest()}".encode(errors="backslashreplace"))
