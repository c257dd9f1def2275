"""Decides whether the source of `threegan edit` is photos, a city model, or the walls of a `city` run."""

from pathlib import Path

from threegan_jax.city.formats import detect_format
from threegan_jax.city.outputs import STEPS_REPORT_NAME
from threegan_jax.jobs import receipts
from threegan_jax.jobs.journal import Journal, Record
from threegan_jax.jobs.report import read_report


def read_city_receipts(output: Path) -> list[Record]:
    """Returns the receipts that `city` wrote in the directory `output`."""
    return [record for record in _read_receipts(output) if "walls" in record["outcome"]]


def find_steps_directory(source: Path) -> Path | None:
    """Returns the `--steps` directory of a `city` run, if `source` is one or is its `wall` subdirectory."""
    candidates = [source, source.parent] if source.name == "wall" else [source]
    return next((path for path in candidates if (path / STEPS_REPORT_NAME).is_file()), None)


def read_wall_records(steps: Path) -> list[Record]:
    """Returns the report records that `city` wrote in the directory `steps`."""
    return [record for record in read_report(steps / STEPS_REPORT_NAME).values() if "wall" in record]


def read_model_directory(steps: Path) -> Path | None:
    """Returns the input directory of the run that wrote `steps`, or None if that run had no wall."""
    for record in read_wall_records(steps):
        return Path(record["source"]).parents[len(Path(record["wall"]).parts) - 1]
    return None


def is_city_model(source: Path, output: Path) -> bool:
    """Returns whether `source` is a model file, or a directory with one.

    A directory counts as photos if `output` holds the results of `inpaint`, which may have run on textures.
    """
    if not source.is_dir():
        return source.is_file() and detect_format(source) is not None
    if records := _read_receipts(output):
        return any("walls" in record["outcome"] for record in records)
    return any(path.is_file() and detect_format(path) for path in source.rglob("[!.]*"))


def _read_receipts(output: Path) -> list[Record]:
    path = output / receipts.RECEIPTS_NAME
    return list(Journal(path, version=receipts.VERSION).read().values()) if path.is_file() else []
