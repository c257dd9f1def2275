"""Job outcomes, the `--report` file, progress messages and the exit status."""

from collections import Counter
from pathlib import Path
from typing import Any

from threegan_jax.errors import InputError, RunError
from threegan_jax.jobs.journal import Journal, Record
from threegan_jax.jobs.outputs import ProtectedFileError

# Has "status" and "notes", and any other JSON values, such as "filled" and "confidence".
type Outcome = dict[str, Any]


class Report:
    """The file of `--report`, with one record a photo or wall. With `path=None`, nothing is written.

    Attributes:
        records: those in the file at construction, and those added since, by their "photo" field.
    """

    def __init__(self, path: Path | None) -> None:
        self._journal = None if path is None else Journal(path)
        self.records: dict[str, Record] = {}
        if self._journal:
            self._journal.create()
            self.records = self._journal.read()

    def add(self, photo: Path | str, output: Path | None, outcome: Outcome) -> None:
        """Replaces the record of `photo`, unless it is the same.

        Args:
            photo: the key. A `Path` is made absolute, and a `str` is used as it is.
            output: the file that was written. It is reported as null if the job failed.
            outcome: the other fields.
        """
        if self._journal is None:
            return
        output_field = None if output is None or outcome["status"] == "failed" else format_path(output)
        key = photo if isinstance(photo, str) else format_path(photo)
        record = {"version": self._journal.version, "photo": key, "output": output_field, **outcome}
        if record != self.records.get(key):
            self._journal.append([record])
            self.records[key] = record

    def compact(self) -> None:
        """Removes superseded records from the file."""
        if self._journal:
            self._journal.compact()


class Summary:
    """Counts the jobs of a run by status, and determines the exit status."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._errors: set[type[Exception]] = set()
        self._protected_count = 0

    def add(self, status: str, error: Exception | None = None) -> None:
        """Counts one job, with the `error` that it raised, if any."""
        self._counts[status] += 1
        if error is not None:
            self._errors.add(type(error))
        if isinstance(error, ProtectedFileError):
            self._protected_count += len(error.paths)

    def finish(self) -> str:
        """Returns a message such as "2 up to date, 1 filled", or raises it if a job had an error.

        Raises:
            InputError: if all the errors were `InputError`s.
            RunError: if there was any other error.
        """
        message = ", ".join(f"{count} {status}" for status, count in self._counts.items()) or "no photos"
        if self._protected_count:
            message += f"; files not replaced without --overwrite: {self._protected_count}"
        if self._errors:
            raise (InputError if all(issubclass(e, InputError) for e in self._errors) else RunError)(message)
        return message


def read_report(path: Path) -> dict[str, Record]:
    """Returns the records of the report at `path` by their "photo" field. A missing file has none."""
    return Journal(path).read()


def format_path(path: Path) -> str:
    """Returns `path` as a report gives it: absolute, with symbolic links resolved except the last."""
    return str(path.parent.resolve() / path.name)


def make_fill_outcome(filled_fraction: float, confidence: float, notes: list[str]) -> Outcome:
    """Returns the outcome of an inpainting job that filled `filled_fraction` of its image."""
    return {
        "status": "filled" if filled_fraction else "unchanged",
        "filled": float(filled_fraction),
        "confidence": round(float(confidence), 4),
        "notes": notes,
    }


def make_failure_outcome(error: Exception) -> Outcome:
    """Returns the outcome of a job that raised `error`."""
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        cause = "out of memory"
    else:
        cause = str(error) if isinstance(error, InputError | RunError | OSError) else repr(error)
    return {"status": "failed", "filled": 0.0, "confidence": 0.0, "notes": [cause]}


def format_outcome(outcome: Outcome) -> str:
    """Returns a progress message such as "filled 9.7%, confidence 0.83.", followed by the notes."""
    message = outcome["status"]
    if message == "filled":
        message += f" {outcome['filled']:.1%}, confidence {outcome['confidence']:.2f}"
    return " ".join([message + (":" if message == "failed" else "."), *outcome["notes"]])
