"""Overwrite protection: a file is replaced only if threegan wrote it and nobody has modified it.

Each output directory has a manifest with the SHA-256 digests of the files written under it. A digest is
recorded before its file is renamed into place, so a killed process leaves no output unrecorded.
"""

import contextlib
import hashlib
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from threegan_jax.errors import InputError
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.jobs.journal import Journal, Record

MANIFEST_NAME = ".threegan-outputs.jsonl"


class ProtectedFileError(InputError):
    """Outputs were not written, because the files at their paths may hold a user's work."""

    def __init__(self, *paths: Path) -> None:
        super().__init__(
            f"did not replace {', '.join(map(str, paths))}: modified, or not written by threegan. "
            "Pass --overwrite to replace, or choose another output"
        )
        self.paths = paths


def hash_bytes(content: bytes) -> str:
    """Returns the hexadecimal SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str | None:
    """Returns the hexadecimal SHA-256 digest of the file at `path`, or None if it is no readable file."""
    if not os.access(path, os.R_OK) or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(directory: Path) -> dict[str, Record]:
    """Returns the records of the manifest in `directory`, by POSIX path relative to it."""
    return _get_manifest(directory).read()


class OutputWriter:
    """Writes output files atomically and records their digests. It is thread-safe.

    Use it as a context manager, or call `close`, to compact the manifests.

    Args:
        directories: the output directories, which get the manifests. A file outside all of them is recorded
            in its parent directory.
        overwrite: replace any file, as `--overwrite` does.
    """

    def __init__(self, directories: Iterable[Path] = (), *, overwrite: bool = False) -> None:
        self.overwrite = overwrite
        self._directories = {directory.resolve() for directory in directories}
        self._appended: set[Path] = set()
        self._cache: dict[Path, dict[str, Record]] = {}
        self._cached_states: dict[Path, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def write(self, path: Path, content: bytes) -> str:
        """Writes `content` to `path`, and returns its digest. A file with that content already is kept.

        Raises:
            ProtectedFileError: if another file is at `path` and `is_replaceable(path)` is false.
        """
        digest, previous = hash_bytes(content), hash_file(path)
        is_owned = previous is not None and self._is_recorded(path, previous)
        if previous == digest and (is_owned or not self.overwrite):
            return digest  # not recorded here: it may be the user's own copy of an unchanged photo
        if os.path.lexists(path) and not (is_owned or self.overwrite):
            raise ProtectedFileError(path)
        self._record(path, [digest, previous] if previous and is_owned else [digest])
        write_atomically(path, content)
        return digest

    def is_replaceable(self, path: Path) -> bool:
        """Returns whether `path` is free, or holds an unmodified output, or `overwrite` is set."""
        if self.overwrite or not os.path.lexists(path):
            return True
        digest = hash_file(path)
        return digest is not None and self._is_recorded(path, digest)

    def adopt(self, path: Path) -> None:
        """Records the file at `path` as an unmodified output. The caller must have proof that it is one."""
        if (digest := hash_file(path)) and not self._is_recorded(path, digest):
            self._record(path, [digest])

    def close(self) -> None:
        """Compacts the manifests that were appended to."""
        with self._lock:
            while self._appended:
                with contextlib.suppress(FileNotFoundError):  # the directory was deleted meanwhile
                    _get_manifest(self._appended.pop()).compact()

    def _record(self, path: Path, digests: list[str]) -> None:
        path = _resolve_parent(path)
        directory = next((parent for parent in path.parents if parent in self._directories), path.parent)
        name = path.relative_to(directory).as_posix()
        record = {"file": name, "sha256": digests}
        directory.mkdir(parents=True, exist_ok=True)
        with self._lock:
            _get_manifest(directory).append([record])
            self._appended.add(directory)
            self._cache.setdefault(directory, {})[name] = record

    def _is_recorded(self, path: Path, digest: str) -> bool:
        """Searches the manifests of all ancestors: an earlier run may have had another output directory."""
        path = _resolve_parent(path)
        with self._lock:
            for reload in (False, True):  # another process may have appended since a manifest was cached
                for directory in path.parents:
                    if reload:
                        self._reload_manifest(directory)
                    record = self._cache.get(directory, {}).get(path.relative_to(directory).as_posix(), {})
                    if digest in record.get("sha256", ()):
                        return True
        return False

    def _reload_manifest(self, directory: Path) -> None:
        if os.access(directory / MANIFEST_NAME, os.R_OK):
            status = (directory / MANIFEST_NAME).stat()
            if self._cached_states.get(directory) != (state := (status.st_size, status.st_mtime_ns)):
                self._cache[directory], self._cached_states[directory] = read_manifest(directory), state


def _get_manifest(directory: Path) -> Journal:
    return Journal(directory / MANIFEST_NAME, key_field="file")


def _resolve_parent(path: Path) -> Path:
    """A symbolic link at `path` itself is replaced by a write, so it is not followed."""
    return path.parent.resolve() / path.name
