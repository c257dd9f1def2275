"""Append-only JSON Lines files that threads and processes share: reports, receipts and output manifests."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from threegan_jax.errors import InputError
from threegan_jax.image_files.atomic import write_atomically

_RECORD_PREFIX = b'{"version": '

type Record = dict[str, Any]


@dataclass(frozen=True)
class Journal:
    """A file with one record a line. The last record for each key is the current one.

    Attributes:
        path: the file.
        key_field: the field that identifies a record.
        version: given to new records. Records of earlier versions are read and kept unchanged.
    """

    path: Path
    key_field: str = "photo"
    version: int = 1

    def create(self) -> None:
        """Creates the file if it is missing, so that an unwritable path fails before any work."""
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"{self.path} must be a regular file")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._make_lock():
            self.path.open("ab").close()

    def read(self) -> dict[str, Record]:
        """Returns the current records by key, each with its "version". A missing file has none."""
        return self._parse(self.path.read_bytes()) if self.path.exists() else {}

    def append(self, records: Iterable[Record]) -> None:
        """Appends `records`, which supersede earlier ones with the same keys."""
        with self._make_lock(), self.path.open("a+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            separator = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(separator + self._serialize(records))

    def compact(self) -> None:
        """Rewrites the file with only the current records."""
        with self._make_lock():
            content = self.path.read_bytes()
            records = self._parse(content)
            if len(records) != len(content.splitlines()):
                write_atomically(self.path.resolve(), self._serialize(records.values()))

    def _make_lock(self) -> FileLock:
        return FileLock(self.path.with_name(f".{self.path.name.lstrip('.')}.lock"))

    def _parse(self, content: bytes) -> dict[str, Record]:
        records = {}
        for line_number, line in enumerate(content.splitlines(), start=1):
            try:
                record = json.loads(line)
                version = record["version"]
                records[record[self.key_field]] = record
            except (ValueError, TypeError, KeyError) as error:
                if _RECORD_PREFIX.startswith(line.strip()[: len(_RECORD_PREFIX)]):
                    continue  # blank, or truncated by a crash or a concurrent append
                raise InputError(
                    f"line {line_number} of {self.path} was not written by threegan; choose another file"
                ) from error
            if version not in range(1, self.version + 1):
                raise InputError(
                    f"{self.path} has format version {version}; this release reads up to {self.version}"
                )
        return records

    def _serialize(self, records: Iterable[Record]) -> bytes:
        lines = (json.dumps({"version": self.version, **record}, ensure_ascii=False) for record in records)
        # File names that are not valid UTF-8 contain surrogates.
        return "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")
