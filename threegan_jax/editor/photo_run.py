"""The photos of an `inpaint` run: their queue entries, and saving one of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from threegan_jax.editor.queue import SETTINGS_WARNING, Entry
from threegan_jax.errors import InputError, RunError
from threegan_jax.inference.snapshot import Model
from threegan_jax.jobs.edits import get_edits_path
from threegan_jax.jobs.planning import Job, JobPlan
from threegan_jax.jobs.receipts import Receipts, hash_settings
from threegan_jax.jobs.report import Outcome, format_path, read_report
from threegan_jax.jobs.runner import run_plan
from threegan_jax.jobs.scheduling import DevicePool
from threegan_jax.jobs.tasks import Inpaint


@dataclass(frozen=True)
class PhotoRun:
    """Implements `workspace.Run`.

    Attributes:
        plan: from `make_plan`, without the "edits" role.
        earlier_report: a report that is only read, for photos that have no other outcome.
    """

    plan: JobPlan
    task: Inpaint
    model: Model
    output: Path
    edits_directory: Path
    earlier_report: Path | None = None

    def load_entries(self) -> list[Entry]:
        receipts = Receipts(self.plan.receipts_directory) if self.plan.receipts_directory else None
        records, earlier_records = (
            read_report(path) if path else {} for path in (self.plan.report, self.earlier_report)
        )
        settings, entries = hash_settings(self.task, self.model), []
        for job in self.plan.jobs:
            entry = Entry(job, get_edits_path(self.edits_directory, job.name), job.output)
            entry.outcome = earlier_records.get(format_path(job.photo), {})
            if receipts and (receipt := receipts.get(job.name.as_posix())):
                entry.outcome, entry.output_edits_digest = receipt.outcome, receipt.inputs.get("edits")
                if receipt.settings != settings or receipt.inputs.keys() - {"edits"} != job.inputs.keys():
                    entry.warning = SETTINGS_WARNING
            entry.outcome = records.get(format_path(job.photo), entry.outcome)
            entries.append(entry)
        return entries

    def save_entry(self, entry: Entry) -> Outcome:
        """Runs the job of `entry` as `inpaint --edits` does, with its receipt, report and protection."""
        edits = {"edits": entry.edits_path} if entry.edits_path.exists() else {}
        job = replace(entry.job, sidecars={**entry.job.sidecars, **edits})
        task, messages = _RecordingTask(self.task), list[str]()
        try:
            run_plan(replace(self.plan, jobs=[job], messages=()), task, self.model, messages.append)
        except (InputError, RunError) as error:
            if not messages:
                raise
            # For a directory, `error` only counts the failures, and the last message has the cause.
            raise type(error)(messages[-1].partition(f"{job.name}: ")[2]) from error
        return task.outcome or entry.outcome  # a job that is up to date does not run


@dataclass
class _RecordingTask:
    """Runs `task`, and keeps its outcome. It has the same `repr`, so its receipts are those of `task`."""

    task: Inpaint
    outcome: Outcome | None = None

    def __repr__(self) -> str:
        return repr(self.task)

    def __call__(self, job: Job, devices: DevicePool) -> tuple[Mapping[str, bytes], Outcome]:
        contents, self.outcome = self.task(job, devices)
        return contents, self.outcome
