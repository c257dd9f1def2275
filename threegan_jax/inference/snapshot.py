"""Snapshots: the generators alone, as safetensors, with a `model.json` that holds their architectures."""

import functools
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from etils import epath
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.typing import DTypeLike

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.scene import mask_inputs
from threegan_jax.stages.registry import build_stage, list_source_digests
from threegan_jax.stages.stage import Variables
from threegan_jax.storage import parse_path

VERSION = 1
MANIFEST = "model.json"
RUN_RECORD = "run.json"  # marks a work directory; its "order" lists the stages, stored in BEST/<stage>
BEST = "best"
SHIPPED = epath.Path(__file__).parent.parent / "weights"
FILE_BYTES = 15 * 2**20  # with the header, a file stays under 16 MiB

type ModelLike = Model | str | os.PathLike[str] | None


@struct.dataclass
class Model:
    """Trained stages in the chain's order. It is a pytree, so jitted functions take it as an argument."""

    variables: dict[str, Variables]
    # A line of JSON with `architectures`, then a digest of any plugin code. Every cache of programs or
    # results is keyed by it.
    description: str = struct.field(pytree_node=False)

    @property
    def architectures(self) -> dict[str, dict[str, Any]]:
        """By stage name: "segmenter", "edges", "labels" or "texture"."""
        return json.loads(self.description.partition("\n")[0])


def make_model(architectures: Mapping[str, Mapping[str, Any]], variables: Mapping[str, Variables]) -> Model:
    """Returns a model of the stages in `architectures`, in that order. Both are keyed by stage name."""
    description = "\n".join([json.dumps(architectures), *list_source_digests(architectures)])
    return Model({name: variables[name] for name in architectures}, description)


def make_prior_model() -> Model:
    """Returns the repeat prior alone, which has no weights."""
    return make_model({"texture": {"kind": "prior"}}, {"texture": {}})


def merge_models(models: list[Model]) -> Model:
    """Returns one model with the stages of all `models`, in order."""
    architectures = {name: x for model in models for name, x in model.architectures.items()}
    return make_model(architectures, {name: x for model in models for name, x in model.variables.items()})


def save_model(model: Model, folder: epath.PathLike, dtype: DTypeLike = np.float16) -> None:
    """Writes a snapshot. A concurrent reader sees the old snapshot or the new one.

    Args:
        model: the stages to write.
        folder: the snapshot's directory, local or in a bucket.
        dtype: the stored type of the "params" collection.
    """
    directory = parse_path(folder)
    directory.mkdir(parents=True, exist_ok=True)
    outdated_files = set(_list_weight_files(directory))
    stages = {}
    for name, architecture in model.architectures.items():
        arrays = {
            path: np.asarray(array, dtype if path.startswith("params/") else None, order="C")
            for path, array in flatten_dict(model.variables[name], sep="/").items()
        }
        files = []
        for shard in _split_into_shards(arrays):
            content = safetensors.numpy.save(shard)
            files.append(f"{name}-{_compute_digest(content)}.safetensors")
            write_atomically(directory / files[-1], content)
        stages[name] = {"architecture": architecture, "files": files}
        outdated_files -= set(files)
    manifest = {"version": VERSION, "classes": classes.NAMES, "stages": stages}
    write_atomically(directory / MANIFEST, json.dumps(manifest, indent=2).encode() + b"\n")
    for file in outdated_files:
        (directory / file).unlink(missing_ok=True)


def load_model(source: ModelLike = None) -> Model:
    """Loads a model. A stage of a user's own kind must be registered first; nothing is imported for it.

    Args:
        source: a snapshot, a work directory (for its best generators), or a `Model`, which is returned as it
            is. None and the string "shipped" mean the package's weights; "./shipped" is a directory.

    Returns:
        The model, with float32 weights on the default device.
    """
    if isinstance(source, Model):
        return source
    if source is None or source == "shipped":
        return _load_shipped_snapshot()
    directory = parse_path(source)
    if (directory / MANIFEST).exists():
        return _load_snapshot(directory)
    if not (directory / RUN_RECORD).exists():
        raise InputError(
            f"{directory} is no snapshot (no {MANIFEST}) and no work directory (no {RUN_RECORD})"
        )
    models = []
    for name in _read_json(directory / RUN_RECORD)["order"]:
        if not (directory / BEST / name / MANIFEST).exists():
            raise InputError(f"{directory} has no weights for its {name} stage yet; train it first")
        models.append(_load_snapshot(directory / BEST / name))
    return merge_models(models)


def load_stages(source: str) -> dict[str, Model]:
    """Returns one-stage models by name. Unlike `load_model`, it skips a work directory's untrained stages."""
    directory = parse_path(source)
    if source != "shipped" and (directory / RUN_RECORD).exists():
        paths = {name: directory / BEST / name for name in _read_json(directory / RUN_RECORD)["order"]}
        return {name: _load_snapshot(path) for name, path in paths.items() if (path / MANIFEST).exists()}
    model = load_model(source)
    return {name: make_model({name: x}, model.variables) for name, x in model.architectures.items()}


@functools.cache
def _load_shipped_snapshot() -> Model:
    return _load_snapshot(SHIPPED, check=False)  # the check takes a second, so the tests run it instead


def _load_snapshot(directory: epath.Path, check: bool = True) -> Model:
    manifest = _read_json(directory / MANIFEST)
    if manifest.get("version") != VERSION:
        raise InputError(
            f"{directory} has format version {manifest.get('version')}; this release reads {VERSION}"
        )
    try:
        if tuple(manifest["classes"]) != classes.NAMES:
            raise InputError(f"{directory} was trained on other classes: {', '.join(manifest['classes'])}")
        architectures = {name: stage["architecture"] for name, stage in manifest["stages"].items()}
        variables = {
            name: _read_weights(directory, stage["files"]) for name, stage in manifest["stages"].items()
        }
        for name, architecture in architectures.items() if check else ():
            _check_shapes(variables[name], architecture, f"the {name} weights in {directory}")
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{directory / MANIFEST} does not describe a model: {error!r}") from error
    return make_model(architectures, jax.device_put(variables))


def _read_weights(directory: epath.Path, files: list[str]) -> Variables:
    arrays: dict[str, np.ndarray] = {}
    for file in files:
        if not (directory / file).exists():
            raise InputError(f"{directory / file} is missing")
        content = (directory / file).read_bytes()
        if _compute_digest(content) not in file:
            raise InputError(f"{directory / file} is damaged: its checksum is not the one in its name")
        arrays |= safetensors.numpy.load(content)
    arrays = {path: x.astype(np.float32) if x.dtype == np.float16 else x for path, x in arrays.items()}
    return unflatten_dict(arrays, sep="/")


def _check_shapes(variables: Variables, architecture: Mapping[str, Any], description: str) -> None:
    generator = build_stage(architecture).generator
    initialized = jax.eval_shape(
        lambda: generator.init(
            jax.random.key(0), mask_inputs(jnp.zeros((1, 256, 256, 3)), jnp.zeros((1, 256, 256, 1)))
        )
    )
    expected, actual = (
        {path: x.shape for path, x in flatten_dict(tree, sep="/").items()}
        for tree in (initialized, variables)
    )
    for path in sorted(expected | actual):
        if expected.get(path) != actual.get(path):
            raise InputError(
                f"{description} do not fit their architecture: {path} is {actual.get(path, 'missing')}, "
                f"and should be {expected.get(path, 'absent')}"
            )


def _split_into_shards(arrays: dict[str, np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    shard: dict[str, np.ndarray] = {}
    for path, array in sorted(arrays.items()):
        if shard and array.nbytes + sum(x.nbytes for x in shard.values()) > FILE_BYTES:
            yield shard
            shard = {}
        shard[path] = array
    yield shard


def _list_weight_files(directory: epath.Path) -> list[str]:
    """Returns the weight files of the snapshot that is in `directory` now, if any."""
    if not (directory / MANIFEST).exists():
        return []
    stages = _read_json(directory / MANIFEST).get("stages")
    if not isinstance(stages, dict):
        raise InputError(f"{directory / MANIFEST} belongs to another program; choose another directory")
    return [epath.Path(file).name for stage in stages.values() for file in stage["files"]]


def _read_json(path: epath.Path) -> dict[str, Any]:
    if not path.exists():
        raise InputError(f"{path} is missing")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}") from error


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
