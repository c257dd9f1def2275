"""Writes what a run produces: the copy of the model, the steps, the reports and the page."""

import mmap
from collections.abc import Callable, Collection
from pathlib import Path

from filelock import FileLock

from threegan_jax.city.page import render_page
from threegan_jax.city.planning import CityPlan
from threegan_jax.city.walls import Wall
from threegan_jax.jobs.journal import Journal, Record
from threegan_jax.jobs.outputs import OutputWriter, ProtectedFileError
from threegan_jax.jobs.report import Outcome, Report, Summary, format_path, read_report

PAGE_NAME, STEPS_REPORT_NAME = "index.html", "walls.jsonl"


class CityOutputs:
    """The outputs of one run. `write_file` and `copy_file` are thread-safe.

    Attributes:
        records: the report records of this run.
        protected: the paths that were not replaced, because they may hold a user's work.
    """

    def __init__(self, plan: CityPlan, overwrite: bool, log: Callable[[str], None]) -> None:
        self.plan, self.log, self.summary = plan, log, Summary()
        self.writer = OutputWriter(filter(None, (plan.output, plan.steps)), overwrite=overwrite)
        self.records: list[Record] = []
        self.protected: list[Path] = []
        paths = (plan.report, plan.steps and plan.steps / STEPS_REPORT_NAME)
        self._reports = {
            path: Report(path) for path in dict.fromkeys(path.resolve() for path in paths if path)
        }

    def get_step_paths(self, wall: Wall, steps: Collection[str]) -> dict[str, Path]:
        """Returns the file of each of `steps` for `wall`, or none without `--steps`."""
        directory = self.plan.steps
        return {} if directory is None else {step: directory / step / wall.file_name for step in steps}

    def write_file(self, path: Path, content: bytes) -> str | None:
        """Writes `content` and returns its digest, or returns None if the file at `path` is protected."""
        try:
            return self.writer.write(path, content)
        except ProtectedFileError:
            self.protected.append(path)
            return None

    def copy_file(self, path: Path) -> str | None:
        """Copies the input file at the relative `path` to the output. Returns as `write_file` does."""
        with (self.plan.directory.root / path).open("rb") as file:
            if not file.peek(1):
                return self.write_file(self.plan.output / path, b"")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:  # a model may exceed memory
                return self.write_file(self.plan.output / path, content)  # type: ignore[arg-type]

    def report_wall(self, wall: Wall, outcome: Outcome, status: str, error: Exception | None = None) -> None:
        """Records the `outcome` of `wall`, and counts it under `status` in the summary."""
        source = format_path(self.plan.directory.root / wall.file_name)
        fields = {
            "wall": wall.file_name.as_posix(),
            "source": source,
            "model": wall.model.as_posix(),
            "building": wall.building_id,
            "surface": wall.surface_ids[0],
            "surfaces": list(wall.surface_ids),
            "area": round(wall.area, 2),
            **outcome,
        }
        paths = self.get_step_paths(wall, ("wall", "result"))
        has_result = "result" in paths and paths["result"].exists()
        for report in self._reports.values():
            report.add(paths.get("wall", source), paths["result"] if has_result else None, fields)
        self.records.append(fields)
        self.summary.add(status, error)

    def report_model_error(self, path: Path, error: Exception) -> None:
        """Reports that the model at the relative `path` is invalid."""
        self.log(f"cannot read {path}: {error}")
        self.summary.add("unreadable model", error)

    def close(self) -> None:
        """Compacts the reports, and writes the page from the records of all shards so far."""
        for path, report in self._reports.items():
            report.compact()
            # The "photo" of a wall depends on --steps, so an earlier run may have used another key.
            if all("source" in record for record in read_report(path).values()):
                Journal(path, key_field="source").compact()
        if self.plan.steps:
            with FileLock(self.plan.steps / f".{PAGE_NAME}.lock"):
                records = read_report(self.plan.steps / STEPS_REPORT_NAME).values()
                self.write_file(
                    self.plan.steps / PAGE_NAME, render_page(item for item in records if "wall" in item)
                )
        self.writer.close()
        if self.protected:
            self.summary.add("error", error := ProtectedFileError(*self.protected))
            self.log(str(error))
