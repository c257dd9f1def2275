"""The state of a running editor: the queue, the decoded photos, and the locks that order their requests."""

import threading
from pathlib import Path
from typing import Protocol

from threegan_jax.editor.document import Document
from threegan_jax.editor.history import History
from threegan_jax.editor.operations import Operation
from threegan_jax.editor.queue import Entry
from threegan_jax.inference.snapshot import Model
from threegan_jax.jobs.outputs import hash_file
from threegan_jax.jobs.report import Outcome
from threegan_jax.jobs.tasks import Inpaint

MAX_DOCUMENT_COUNT = 2  # decoded photos in memory


class Run(Protocol):
    """The batch run under review: `PhotoRun` or `CityRun`."""

    @property
    def task(self) -> Inpaint: ...
    @property
    def model(self) -> Model: ...
    @property
    def output(self) -> Path: ...
    @property
    def edits_directory(self) -> Path: ...

    def load_entries(self) -> list[Entry]:
        """Returns an entry for each image, with the outcome of any earlier run."""
        ...

    def save_entry(self, entry: Entry) -> Outcome:
        """Writes the output of `entry` with its stored edits, and returns the outcome.

        Raises:
            InputError: if an input is invalid, or an output is a file that threegan must not replace.
            RunError: if the job failed for another reason.
        """
        ...


class Workspace:
    """The operations of the editor on the `entries` of `run`, by id. All methods are thread-safe."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.entries = {entry.id: entry for entry in run.load_entries()}
        self._documents: dict[str, Document] = {}  # the least recently used first
        self._documents_lock = threading.Lock()
        self._detection_lock = threading.Lock()
        # Drafts have their own lock, so that an edit does not wait for a full-size fill or a save.
        self._fill_locks = {is_draft: threading.Lock() for is_draft in (False, True)}
        self._save_lock = threading.Lock()

    def open_document(self, entry: Entry) -> Document:
        """Returns the decoded photo of `entry`. It is decoded again if another program changed its files."""
        with entry.lock:
            if (version := entry.get_input_version()) != entry.history_version:
                entry.history = History()
                document = None
            else:
                document = self._documents.get(entry.id)
            document = document or Document(entry.job, entry.edits_path, self.run.task, self.run.model)
            entry.history_version = version
            with self._documents_lock:
                others = [item for item in self._documents.items() if item[0] != entry.id]
                self._documents = dict([*others, (entry.id, document)][-MAX_DOCUMENT_COUNT:])
            return document

    def detect_occluders(self, entry: Entry) -> Document:
        """Returns the document of `entry`, after finding its mask and objects if that is not done yet."""
        document = self.open_document(entry)
        if not document.is_detected:
            with self._detection_lock:
                document.detect_occluders()
        return document

    def apply_operation(self, entry: Entry, operation: Operation) -> None:
        """Applies `operation`, which may also have the type "undo" or "redo", and stores the edits."""
        self.detect_occluders(entry)  # before the lock, which would block the photo's layers meanwhile
        with entry.lock:
            document = self.detect_occluders(entry)
            history, previous = entry.history.copy(), document.revision
            if operation.get("type") == "undo":
                document.store_edits(history.undo(previous.stored_edits))
            elif operation.get("type") == "redo":
                document.store_edits(history.redo(previous.stored_edits))
            else:
                document.apply_operation(operation)
                if document.revision.id != previous.id:
                    history.record_step(previous.stored_edits)
            entry.history, entry.history_version = history, entry.get_input_version()

    def compute_fill(self, entry: Entry, *, is_draft: bool) -> None:
        """Computes the preview of the current edits of `entry`."""
        document = self.detect_occluders(entry)
        with self._fill_locks[is_draft]:
            document.compute_fill(is_draft=is_draft)

    def save_output(self, entry: Entry) -> None:
        """Writes the output of `entry`. Edits that arrive meanwhile leave it in the state "edited"."""
        with self._save_lock:
            digest = hash_file(entry.edits_path)
            outcome = self.run.save_entry(entry)
            for loaded in self.run.load_entries():  # saving a wall saves the other walls of its model too
                if (other := self.entries.get(loaded.id)) and loaded.outcome:
                    other.outcome, other.output_edits_digest = loaded.outcome, loaded.output_edits_digest
                    other.warning = loaded.warning
            entry.outcome, entry.output_edits_digest, entry.is_saved = outcome, digest, True
