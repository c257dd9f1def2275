"""The walls of a `city` run: their queue entries, and saving one of them into the model's textures."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from threegan_jax.city.planning import CityPlan
from threegan_jax.city.runner import run_city_plan
from threegan_jax.editor.queue import SETTINGS_WARNING, Entry
from threegan_jax.editor.sources import read_city_receipts, read_wall_records
from threegan_jax.errors import InputError, RunError
from threegan_jax.image_files.class_maps import SCHEMES
from threegan_jax.inference.snapshot import Model
from threegan_jax.jobs.edits import get_edits_path
from threegan_jax.jobs.journal import Record
from threegan_jax.jobs.planning import Job
from threegan_jax.jobs.receipts import hash_settings
from threegan_jax.jobs.report import Outcome
from threegan_jax.jobs.sidecars import MissingSidecarError, SidecarFinder
from threegan_jax.jobs.tasks import Inpaint


@dataclass(frozen=True)
class CityRun:
    """Implements `workspace.Run`. The page shows the upright walls that the run wrote under `steps`.

    Attributes:
        plan: from `make_city_plan`, with `steps` and the "edits" role.
        overwrite: the value of `--overwrite`.
        log: called with the progress messages of `city`.
    """

    plan: CityPlan
    task: Inpaint
    model: Model
    steps: Path
    overwrite: bool
    log: Callable[[str], None]

    @property
    def output(self) -> Path:
        return self.plan.output

    @property
    def edits_directory(self) -> Path:
        return self.plan.sidecars["edits"]

    def load_entries(self) -> list[Entry]:
        """Returns an entry for each wall that has an image. Runs `city` first if `steps` has no walls."""
        if not self._read_records():
            self.log(f"Running `threegan city` first, to write the walls to {self.steps}")
            try:
                run_city_plan(self.plan, self.task, self.model, self.log, overwrite=self.overwrite)
            except (InputError, RunError) as error:  # the walls that did not fail can still be edited
                self.log(str(error))
        settings = hash_settings(self.task, self.model)
        receipts = {
            wall: item for item in read_city_receipts(self.output) for wall in item["outcome"]["walls"]
        }
        sources = {role: path for role, path in self.plan.sidecars.items() if role != "edits"}
        finders = [SidecarFinder({role: path}, ()) for role, path in sources.items()]
        entries = []
        for name, record in self._read_records().items():
            job = self._make_job(Path(name), finders)
            entry = Entry(job, get_edits_path(self.edits_directory, name), self.output, record)
            if receipt := receipts.get(key := Path(name).with_suffix("").as_posix()):
                entry.output_edits_digest = receipt["inputs"].get(f"edits/{key}")
                entry.warning = None if receipt["settings"] == settings else SETTINGS_WARNING
            entries.append(entry)
        if not entries:
            raise InputError(f"{self.plan.directory.root} has no textured walls")
        return entries

    def save_entry(self, entry: Entry) -> Outcome:
        """Runs `city --edits` on the model of `entry`. It skips the buildings that are up to date."""
        model_path, name = Path(entry.outcome["model"]), entry.job.name.as_posix()
        groups = [group for group in self.plan.groups if model_path in group.references]
        plan = replace(self.plan, groups=groups, other_files=(), problems=(), errors={})
        try:
            records = run_city_plan(plan, self.task, self.model, self.log, overwrite=self.overwrite)
        except (InputError, RunError) as error:
            raise type(error)(f"{error}. The server's terminal has the details.") from error
        record = next((item for item in records if item["wall"] == name), None)
        if record is None:
            raise InputError(f"{model_path} has no wall {name}; pass the options of the `city` run")
        if record["status"] == "skipped":
            raise InputError(f"`city` skips this wall: {' '.join(record['notes'])}")
        return record

    def _read_records(self) -> dict[str, Record]:
        records = read_wall_records(self.steps)
        return {item["wall"]: item for item in records if (self.steps / "wall" / item["wall"]).is_file()}

    def _make_job(self, name: Path, finders: list[SidecarFinder]) -> Job:
        # The run's own labels give the run's mask: it segments the walls of a building together.
        is_readable = self.task.class_map == SCHEMES["threegan"]
        sidecars = {"labels": self.steps / "segmentation" / name} if is_readable else {}
        error = None
        try:
            for finder in finders:
                with contextlib.suppress(MissingSidecarError):  # every role is optional for a wall
                    sidecars |= finder.find(name)
        except InputError as pairing_error:
            error = pairing_error
        return Job(self.steps / "wall" / name, name, self.steps / "result" / name, sidecars, error=error)
