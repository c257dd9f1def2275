"""One method's scores on one benchmark, and the file from which a later run adds them to its tables."""

import functools
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote

import cv2
import numpy as np
import safetensors.numpy
from etils import epath

from threegan_jax.errors import InputError
from threegan_jax.evaluation.benchmark import Benchmark, Case
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.plugins.metrics import BUILTIN_METRICS, MetricFormat
from threegan_jax.storage import parse_path

VERSION = 1


@dataclass(frozen=True)
class Scores:
    name: str
    labels: str  # what the method was given: a key of `methods.LABEL_MODES`
    sums: dict[str, np.ndarray]  # by metric, (photos, intervals, 2); see `metrics.SumCount`
    # Inception's, (photos, 1 + intervals, 2048): the truth's, then the results'. Empty without FID and KID.
    features: np.ndarray
    altered_count: int  # of the results that differ from the truth outside their hole
    read_image: Callable[[Case], np.ndarray] | None  # returns a result, for the report
    formats: dict[str, MetricFormat] = field(default_factory=BUILTIN_METRICS.copy)  # of the selected metrics
    creation_time: float = field(default_factory=time.time)


def get_image_directory(output_directory: epath.Path, name: str) -> epath.Path:
    """Returns where the results of the method `name` are kept."""
    return output_directory / "pictures" / _make_file_name(name)


def read_kept_image(directory: epath.Path, case: Case) -> np.ndarray:
    """Returns the (H, W, 3) uint8 result that an evaluation wrote for `case` in `directory`."""
    path = directory / case.relative_path
    content = np.frombuffer(path.read_bytes() if path.exists() else b"", np.uint8)
    if not content.size or (image := cv2.imdecode(content, cv2.IMREAD_COLOR_RGB)) is None:
        raise InputError(f"{path} is missing or damaged")
    return image


def save_scores(scores: Scores, benchmark: Benchmark, output_directory: epath.Path, has_images: bool) -> None:
    """Writes `scores/<name>.safetensors` in `output_directory`."""
    metadata = {
        "version": VERSION,
        "name": scores.name,
        "labels": scores.labels,
        "altered": scores.altered_count,
        "made": scores.creation_time,
        "benchmark": benchmark.fingerprint,
        "pictures_kept": has_images,
        "metrics": scores.formats,
    }
    content = safetensors.numpy.save(
        scores.sums | {"features": scores.features}, {"facts": json.dumps(metadata)}
    )
    write_atomically(output_directory / "scores" / f"{_make_file_name(scores.name)}.safetensors", content)


def load_scores(source: epath.PathLike, benchmark: Benchmark) -> list[Scores]:
    """Loads the scores of an earlier evaluation.

    Args:
        source: its output directory, or one file in its `scores/`; local or in a bucket.
        benchmark: the benchmark that they must have been computed on.

    Returns:
        Each method's scores, in the order of scoring.
    """
    path = parse_path(source)
    files = [path] if path.is_file() else [x for x in path.glob("scores/*.safetensors") if x.name[0] != "."]
    if not files:
        raise InputError(f"{path} is no output of `threegan evaluate`: it has no scores/*.safetensors")
    return sorted((_load_file(file, benchmark) for file in files), key=lambda scores: scores.creation_time)


def _load_file(file: epath.Path, benchmark: Benchmark) -> Scores:
    content = file.read_bytes()
    try:
        sums = safetensors.numpy.load(content)
        features = sums.pop("features")
        # The library returns metadata only for a local file. The JSON header follows its 8-byte length.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        metadata = json.loads(header["__metadata__"]["facts"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} holds no scores: {error}") from error
    if metadata["version"] != VERSION:
        raise InputError(f"{file} has format version {metadata['version']}; this release reads {VERSION}")
    if metadata["benchmark"] != benchmark.fingerprint:
        raise InputError(f"{file} was scored on another benchmark, or with another --limit")
    absolute = file if file.is_absolute() else file.resolve()
    directory = get_image_directory(absolute.parent.parent, metadata["name"])
    has_images = metadata["pictures_kept"] and directory.is_dir()
    return Scores(
        name=metadata["name"],
        labels=metadata["labels"],
        sums=sums,
        features=features,
        altered_count=metadata["altered"],
        read_image=functools.partial(read_kept_image, directory) if has_images else None,
        formats={name: MetricFormat(*x) for name, x in metadata.get("metrics", BUILTIN_METRICS).items()},
        creation_time=metadata["made"],
    )


def _make_file_name(name: str) -> str:
    """Returns a name that is unique to `name`, and never a path or a hidden file."""
    escaped = quote(name, safe=" +,=()", errors="surrogateescape")
    return f"%2E{escaped[1:]}" if escaped.startswith(".") else escaped
