"""A work directory: its paths, and its record of the run."""

import json
import logging
import platform
from importlib import metadata
from typing import Any

import jax
from etils import epath
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from threegan_jax import __version__
from threegan_jax.errors import InputError
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.inference import snapshot
from threegan_jax.stages.registry import get_code_digests
from threegan_jax.storage import parse_path
from threegan_jax.training.checkpoints import list_saved_steps
from threegan_jax.training.config_description import LOSS_GROUPS, add_defaults, describe_config, is_same_value
from threegan_jax.training.logs import read_metrics

logger = logging.getLogger(__name__)

VERSION = 1
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
# The fields that a resume may change.
MUTABLE_RUN_FIELDS = {
    *("only", "precision", "parallel", "source"),
    *("log_every", "checkpoint_minutes", "turn_file", "profile_steps"),
}
MUTABLE_STAGE_FIELDS = {"steps", "minutes", "accumulate", "validations", "validation_batch"}


class Workdir:
    def __init__(self, path: epath.PathLike) -> None:
        parsed = parse_path(path)
        self.path = parsed if parsed.is_absolute() else parsed.resolve()  # Orbax rejects a relative path

    def get_log_directory(self, stage: str) -> epath.Path:
        return self.path / stage

    def get_checkpoint_directory(self, stage: str) -> epath.Path:
        return self.path / stage / "checkpoints"

    def get_best_directory(self, stage: str) -> epath.Path:
        return self.path / snapshot.BEST / stage

    def has_best(self, stage: str) -> bool:
        return (self.get_best_directory(stage) / snapshot.MANIFEST).exists()

    def list_started_stages(self) -> list[str]:
        """Returns the recorded stages that have a checkpoint."""
        order = self.read_record().get("order", [])
        return [stage for stage in order if list_saved_steps(self.get_checkpoint_directory(stage))]

    def is_validated(self, stage: str, step: int) -> bool:
        records = read_metrics(self.get_log_directory(stage))
        return any(x["split"] == "validation" and x["step"] == step for x in records)

    def create(self) -> None:
        if (self.path / snapshot.MANIFEST).exists():
            raise InputError(
                f"{self.path} is a snapshot; name it in --config.init, and choose another --workdir"
            )
        self.path.mkdir(parents=True, exist_ok=True)

    def read_record(self) -> dict[str, Any]:
        """Returns the content of `run.json`, or an empty dict for a new run."""
        path = self.path / snapshot.RUN_RECORD
        if not path.exists():
            return {}
        try:
            record = json.loads(path.read_text())
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from error
        if not isinstance(record, dict) or record.get("version") != VERSION:
            raise InputError(f"{path} is not a run record of format version {VERSION}")
        return record

    def write_record(
        self, config: ConfigDict, order: list[str], fingerprints: list[str], preset: dict[str, Any]
    ) -> None:
        """Writes `run.json`, unless the config, code or data differ from those of the checkpoints.

        Args:
            config: the run's config.
            order: the stages of the run's model.
            fingerprints: of the data, then of its other stored forms; empty if nothing is trained.
            preset: from `preset_history`.
        """
        previous = self.read_record()
        fingerprints = fingerprints or _list_fingerprints(previous)
        versions = {name: metadata.version(name) for name in LIBRARIES}
        record = {
            "version": VERSION,
            "order": order,
            "config": describe_config(config),
            "stage_code": get_code_digests({name: stage.model for name, stage in config.stages.items()}),
            "data": next(iter(fingerprints), None),
            "equivalent_data": fingerprints[1:],
            "versions": {"threegan-jax": __version__, "python": platform.python_version(), **versions},
            "devices": f"{jax.device_count()} × {jax.devices()[0].device_kind}",
            "preset": preset,
        }
        if started_stages := self.list_started_stages():
            self._check_resume(previous, record, started_stages)
        write_atomically(self.path / snapshot.RUN_RECORD, json.dumps(record, indent=2).encode() + b"\n")

    def _check_resume(
        self, previous: dict[str, Any], record: dict[str, Any], started_stages: list[str]
    ) -> None:
        conflicts = []
        if previous["data"] != record["data"]:
            change = f"data: {previous['data']!r} -> {record['data']!r}"
            if set(_list_fingerprints(previous)).isdisjoint(_list_fingerprints(record)):
                conflicts.append(change)
            else:
                logger.info("resuming on the same photos in another format, %s", change)
        old, new = (flatten_dict(add_defaults(x["config"])) for x in (previous, record))
        for path in sorted(old | new):
            if is_same_value(old.get(path), new.get(path)):
                continue
            if path[0] == "stages" and path[1] not in started_stages:
                continue
            change = f"{'.'.join(path)}: {old.get(path, 'unset')!r} -> {new.get(path, 'unset')!r}"
            if _is_mutable(path, old, new):
                logger.info("resuming with a change to %s", change)
            else:
                conflicts.append(change)
        for stage, digest in previous.get("stage_code", {}).items():
            if stage in started_stages and record["stage_code"].get(stage, digest) != digest:
                conflicts.append(f"stages.{stage}.model: the code that builds it was edited")
        if conflicts:
            raise InputError(
                "\n  ".join([f"{self.path} was trained with another config or other data:", *conflicts])
                + f"\nUndo the change, or start from it in a new --workdir with --config.init={self.path}"
            )


def _list_fingerprints(record: dict[str, Any]) -> list[str]:
    return [record["data"], *record.get("equivalent_data", [])] if record.get("data") else []


def _is_mutable(path: tuple[str, ...], old: dict[Any, Any], new: dict[Any, Any]) -> bool:
    """Returns whether a resume may change the field at `path` of the flattened configs `old` and `new`."""
    if path[0] != "stages":
        return path[0] in MUTABLE_RUN_FIELDS
    if path[2] not in LOSS_GROUPS:
        return path[2] in MUTABLE_STAGE_FIELDS
    weight_path = (*path[:4], "weight")
    selected_names = (path[3], f"loss/{path[3]}")
    if old[*path[:2], "select"].removeprefix("-") in selected_names:
        return False
    return path[4:] == ("log",) or not (old.get(weight_path) or new.get(weight_path))
