"""Executes a task on each job of a plan, with receipts, overwrite protection and a report."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from threegan_jax.errors import InputError
from threegan_jax.image_files.decoding import count_pixels
from threegan_jax.inference.snapshot import Model
from threegan_jax.jobs.outputs import OutputWriter, ProtectedFileError, hash_file
from threegan_jax.jobs.planning import Job, JobPlan
from threegan_jax.jobs.receipts import Receipt, Receipts, hash_files, hash_settings
from threegan_jax.jobs.report import (
    Outcome,
    Report,
    Summary,
    format_outcome,
    format_path,
    make_failure_outcome,
)
from threegan_jax.jobs.scheduling import DevicePool, map_unordered
from threegan_jax.jobs.sidecars import MissingSidecarError


class Task(Protocol):
    """Computes one job's files. Its `repr` must include every setting that affects them."""

    def __call__(self, job: Job, devices: DevicePool) -> tuple[Mapping[str, bytes], Outcome]:
        """Returns the content of each file under its key in `job.outputs`, and the outcome."""
        ...


def run_plan(plan: JobPlan, task: Task, model: Model, log: Callable[[str], None]) -> None:
    """Runs every job that is not up to date. An error in one job does not stop the others.

    Args:
        plan: from `make_plan`.
        task: `Inpaint` or `Segment`.
        model: copied to each local device.
        log: called with each progress message.

    Raises:
        InputError: at the end, if an input was invalid or an output was protected.
        RunError: at the end, if a job failed for another reason.
    """
    receipts = Receipts(plan.receipts_directory) if plan.receipts_directory else None
    run = _Run(
        task,
        hash_settings(task, model) if receipts else "",
        receipts,
        Report(plan.report),
        OutputWriter(plan.output_directories, overwrite=plan.overwrite),
    )
    for message in plan.messages:
        log(message)
    summary, pending = Summary(), []
    try:
        for job in plan.jobs:
            if skipped := run.skip_job(job):
                status, error = skipped
                summary.add(status, error)
                if error:
                    log(f"{job.name}: {error}")
            else:
                pending.append(job)
        devices = DevicePool(model, len(pending))
        results = map_unordered(lambda job: run.run_job(job, devices), pending, _count_pixels, devices.count)
        for number, (job, outcome, error) in enumerate(results, start=1):
            if error and not receipts:
                raise error
            prefix = f"[{number}/{len(pending)}] " if receipts else ""
            log(f"{prefix}{job.name}: {format_outcome(outcome)}")
            if error and outcome["status"] != "failed":
                log(f"{job.name}: {error}")
            summary.add(outcome["status"], error)
    finally:
        run.close()
    message = summary.finish()
    if receipts:
        log(message)


@dataclass(frozen=True)
class _Run:
    task: Task
    settings: str
    receipts: Receipts | None
    report: Report
    writer: OutputWriter

    def skip_job(self, job: Job) -> tuple[str, Exception | None] | None:
        """Returns the status and error of a job that need not run, or None if it must."""
        if self.receipts is None or (receipt := self.receipts.get(job.name.as_posix())) is None:
            return None
        for path in self.receipts.find_version_1_outputs(job.name.as_posix(), job.output, job.steps):
            self.writer.adopt(path)
        if not job.output.is_file():
            return None
        status, error = "up to date", None
        if isinstance(job.error, MissingSidecarError):  # masks were given to correct other photos
            if "photo" in receipt.inputs and receipt.inputs["photo"] != hash_file(job.photo):
                return None
            status = "kept from an earlier run"
        elif job.error or not receipt.is_current(self.settings, hash_files(job.inputs)):
            return None
        else:
            modified = receipt.find_modified(job.outputs)
            if any(
                key not in receipt.outputs or self.writer.is_replaceable(job.outputs[key]) for key in modified
            ):
                return None
            if "output" in modified:  # an edited step is no conflict: it is meant to be passed back
                status, error = "kept from an earlier run", ProtectedFileError(job.output)
        self.report.add(job.photo, job.output, receipt.outcome)
        return status, error

    def run_job(self, job: Job, devices: DevicePool) -> tuple[Job, Outcome, Exception | None]:
        """Computes and writes the files of `job`, and returns it with its outcome and any error."""
        try:
            if job.error:
                raise job.error
            inputs = hash_files(job.inputs) if self.receipts else {}
            contents, outcome = self.task(job, devices)
            digests = {}
            for key, path in job.outputs.items():
                with contextlib.suppress(ProtectedFileError):
                    digests[key] = self.writer.write(path, contents[key])
        except Exception as error:
            outcome = make_failure_outcome(error)
            self.report.add(job.photo, None, outcome)
            # The frames of a traceback would keep the photo's arrays alive.
            return job, outcome, error.with_traceback(None) if self.receipts else error
        protected = [path for key, path in job.outputs.items() if key not in digests]
        conflict = ProtectedFileError(*protected) if protected else None
        if conflict and "output" not in digests:
            outcome = make_failure_outcome(conflict)
            if self.report.records.get(format_path(job.photo), {}).get("output") != format_path(job.output):
                self.report.add(job.photo, None, outcome)  # otherwise the record describes the kept file
            return job, outcome, conflict
        if self.receipts:
            self.receipts.add(job.name.as_posix(), Receipt(self.settings, inputs, digests, outcome))
        self.report.add(job.photo, job.output, outcome)
        return job, outcome, conflict

    def close(self) -> None:
        self.writer.close()
        self.report.compact()
        if self.receipts:
            self.receipts.compact()


def _count_pixels(job: Job) -> int:
    with contextlib.suppress(InputError):  # the task reports it
        return count_pixels(job.photo)
    return 0
