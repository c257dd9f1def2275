"""Determines and validates the input and output paths of every photo before any work starts."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from threegan_jax.errors import InputError
from threegan_jax.image_files.decoding import count_pixels
from threegan_jax.image_files.directories import FORMATS, PHOTO_SUFFIXES, list_photos, normalize_path
from threegan_jax.jobs.discovery import STEPS, UNSUPPORTED_SUFFIXES, find_photos
from threegan_jax.jobs.outputs import read_manifest
from threegan_jax.jobs.receipts import RECEIPTS_NAME
from threegan_jax.jobs.sidecars import SidecarFinder, check_sidecar_sources


@dataclass(frozen=True)
class Job:
    """The paths that one photo's task reads and writes."""

    photo: Path
    name: Path  # relative to the input directory
    output: Path
    sidecars: Mapping[str, Path] = field(default_factory=dict)  # by role, as `SidecarFinder.find` gives them
    steps: Mapping[str, Path] = field(default_factory=dict)  # by the names in `STEPS`
    error: InputError | None = None  # from pairing the sidecars; the other jobs still run

    @property
    def inputs(self) -> dict[str, Path]:
        return {"photo": self.photo, **self.sidecars}

    @property
    def outputs(self) -> dict[str, Path]:
        return {**self.steps, "output": self.output}


@dataclass(frozen=True)
class JobPlan:
    """The jobs of one command, and the files that they share."""

    jobs: Sequence[Job]
    receipts_directory: Path | None = None  # None for a single photo, which is never skipped
    report: Path | None = None
    output_directories: Sequence[Path] = ()  # for `OutputWriter`
    overwrite: bool = False
    messages: Sequence[str] = ()  # about files that are skipped


def make_plan(
    source: Path,
    output: Path,
    *,
    sidecars: Mapping[str, Path] | None = None,
    steps: Path | None = None,
    report: Path | None = None,
    suffix: str | None = None,
    shard: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> JobPlan:
    """Returns a job for each photo in `source`. Nothing is written.

    Args:
        source: a photo, or a directory of photos.
        output: a directory, or for one photo a file.
        sidecars: files or directories by role; see `SidecarFinder`.
        steps: the directory of `--steps`.
        report: the file of `--report`.
        suffix: replaces the photos' own in the outputs' names.
        shard: (index, count); the plan has every count-th job from index on.
        overwrite: replace outputs that threegan did not write, or that were modified.

    Raises:
        InputError: if a path is missing, an output is an input, or two outputs have one path.
    """
    sidecars = sidecars or {}
    check_sidecar_sources({"photo": source, **sidecars})
    step_directories = {} if steps is None else {step: steps / step for step in STEPS}
    if source.is_dir():
        _check_directories(source, output, sidecars)
        names, messages = find_photos(source, sidecars, [output, *step_directories.values()])
    else:
        count_pixels(source)  # rejects an invalid or oversized file before the model is loaded
        names, messages = [Path(source.name)], []
    is_output_file = source.is_file() and _is_output_file(output, suffix)
    for directory in (None if is_output_file else output, steps):
        if directory is not None and directory.is_file():
            raise InputError(f"{directory} is a file, expected a directory")
    photo_directory = source if source.is_dir() else source.parent
    finder = SidecarFinder(sidecars, names, photo_directory)
    jobs = [
        _make_job(
            photo_directory / name,
            name,
            output if is_output_file else output / _get_output_name(name, suffix),
            finder,
            step_directories,
        )
        for name in names
    ]
    for role, path in sidecars.items():
        if not any(role in job.sidecars or job.error for job in jobs):
            message = f"no file in {path} has the relative path and stem of a photo"
            if role == "layout":
                raise InputError(message)
            messages.append(f"--{role} has no effect: {message}")
    if all(job.error for job in jobs):  # a wrong directory must not count as a correction of no photo
        jobs = [replace(job, error=InputError(str(job.error))) for job in jobs]
    _check_outputs(jobs, report)
    index, count = shard
    return JobPlan(
        jobs[index::count],
        receipts_directory=output if source.is_dir() else None,
        report=report,
        output_directories=[output.parent if is_output_file else output, *([steps] if steps else [])],
        overwrite=overwrite,
        messages=messages,
    )


def _get_output_name(name: Path, suffix: str | None) -> Path:
    if suffix is None and name.suffix.lower() in PHOTO_SUFFIXES - FORMATS.keys():
        suffix = ".png"  # there is a decoder for this format, and no encoder
    return name if suffix is None else name.with_suffix(suffix)


def _is_output_file(output: Path, suffix: str | None) -> bool:
    if output.is_dir():
        return False
    output_format = FORMATS.get(output.suffix.lower())
    if output_format is None and output.suffix.lower() in PHOTO_SUFFIXES | UNSUPPORTED_SUFFIXES:
        raise InputError(f"cannot write {output}: its name must end in one of {', '.join(FORMATS)}")
    if output_format and suffix and output_format != FORMATS[suffix]:
        raise InputError(f"the output format is {FORMATS[suffix]}, which does not match the name {output}")
    return output_format is not None


def _check_directories(source: Path, output: Path, sidecars: Mapping[str, Path]) -> None:
    if not output.is_dir():
        return
    if output.samefile(source):
        raise InputError(f"{output} holds the photos, so it cannot be the output directory too")
    if any(output.samefile(path) for role, path in sidecars.items() if role != "edits"):
        raise InputError(f"{output} holds masks or labels, so it cannot be the output directory too")
    # An output directory inside `source` is not searched for photos, so it must hold only outputs.
    if output.resolve().is_relative_to(source.resolve()) and not (output / RECEIPTS_NAME).exists():
        manifest = read_manifest(output)
        if any(path.relative_to(output).as_posix() not in manifest for path in list_photos(output)):
            raise InputError(f"{output} holds some of the input photos; choose a new output directory")


def _make_job(
    photo: Path, name: Path, output: Path, finder: SidecarFinder, step_directories: Mapping[str, Path]
) -> Job:
    try:
        sidecars, error = finder.find(name), None
    except InputError as pairing_error:
        sidecars, error = {}, pairing_error
    # A step that is passed back as a sidecar is an input, and is not written.
    input_ids = {_get_file_id(path) for path in sidecars.values()} - {None}
    steps = {step: directory / name.with_suffix(".png") for step, directory in step_directories.items()}
    steps = {step: path for step, path in steps.items() if _get_file_id(path) not in input_ids}
    return Job(photo, name, output, sidecars, steps, error)


def _check_outputs(jobs: Sequence[Job], report: Path | None) -> None:
    input_ids = {_get_file_id(path) for job in jobs for path in job.inputs.values()} - {None}
    outputs = [(path, str(job.photo)) for job in jobs for path in job.outputs.values()]
    writers: dict[str, str] = {}
    for path, writer in outputs + ([(report, "the report")] if report else []):
        if _get_file_id(path) in input_ids:
            raise InputError(f"{path} is an input, and would be overwritten; choose another output")
        key = normalize_path(path.resolve()) if sys.platform in ("darwin", "win32") else str(path.resolve())
        if key in writers:
            raise InputError(f"{writers[key]} and {writer} would both be written to {path}")
        writers[key] = writer


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Returns the device and inode of `path`, which all links to a file share, or None if it is missing."""
    if not os.access(path, os.F_OK):
        return None
    status = path.stat()
    return status.st_dev, status.st_ino
