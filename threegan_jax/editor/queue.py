"""The photos under review, each with the state of its output and of its edits."""

import hashlib
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from threegan_jax.editor.history import History
from threegan_jax.jobs.outputs import hash_file
from threegan_jax.jobs.planning import Job
from threegan_jax.jobs.report import Outcome

SETTINGS_WARNING = (
    "The existing output was made with other options or another model, so this preview may differ from it. "
    "Give `threegan edit` the options of that run."
)


@dataclass(eq=False)
class Entry:
    """One photo or wall of the queue.

    Attributes:
        job: its paths, without the edits.
        edits_path: its archive of edits, which need not exist.
        destination: the file, or the directory of the city model, that saving writes.
        outcome: what the last run or save reported. It is empty if there was none.
        output_edits_digest: the digest of the edits that the output was computed with, or None for no edits.
        is_saved: whether the output was saved by this process.
        warning: a message for the page.
        history: the undo steps, which outlive the decoded photo.
        history_version: `get_input_version` at the last step. After an external change, `history` is invalid.
        lock: held while the edits are read or written.
    """

    job: Job
    edits_path: Path
    destination: Path
    outcome: Outcome = field(default_factory=dict)
    output_edits_digest: str | None = None
    is_saved: bool = False
    warning: str | None = None
    history: History = field(default_factory=History)
    history_version: str = ""
    lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def id(self) -> str:
        """Stable across restarts."""
        return _hash_name(self.job.name.as_posix())

    @property
    def has_failed(self) -> bool:
        return bool(self.job.error) or self.outcome.get("status") == "failed"

    @property
    def confidence(self) -> float | None:
        return None if self.has_failed else self.outcome.get("confidence")

    def get_state(self) -> str:
        """Returns "new", "filled", "unchanged", "failed", "edited" (not saved yet) or "saved"."""
        digest = hash_file(self.edits_path)
        if digest != self.output_edits_digest:
            return "edited"
        if self.has_failed:
            return "failed"
        if not self.job.output.is_file():
            return "edited" if digest else "new"
        if digest or self.is_saved:
            return "saved"
        return "unchanged" if self.outcome.get("status") in ("unchanged", "skipped") else "filled"

    def get_input_version(self) -> str:
        """Returns a token that changes with the photo, its sidecars and its edits."""
        return get_file_version(*self.job.inputs.values(), self.edits_path)

    def get_thumbnail_source(self) -> Path:
        return self.job.output if self.job.output.is_file() else self.job.photo

    def get_thumbnail_version(self) -> str:
        return get_file_version(self.get_thumbnail_source())


def sort_entries(entries: Iterable[Entry]) -> list[Entry]:
    """Returns `entries` by ascending confidence, then those without one, with the failed ones last."""
    return sorted(
        entries, key=lambda entry: (entry.confidence is None, entry.confidence or 0, entry.has_failed)
    )


def get_file_version(*paths: Path) -> str:
    """Returns a token that changes when one of `paths` is created, modified, replaced or deleted."""
    statuses = [path.stat() if os.access(path, os.F_OK) else None for path in paths]
    return _hash_name(repr([item and (item.st_ino, item.st_size, item.st_mtime_ns) for item in statuses]))


def _hash_name(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
