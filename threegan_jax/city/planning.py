"""Decides which files a run reads and copies, and which models must be cleaned together."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from threegan_jax.city import formats
from threegan_jax.city.formats.gltf_container import UnsupportedEncodingError
from threegan_jax.city.formats.source import ModelSource
from threegan_jax.city.formats.tileset import Tileset, read_tileset
from threegan_jax.city.references import InputDirectory
from threegan_jax.city.walls import label_graph_components
from threegan_jax.errors import InputError
from threegan_jax.jobs.outputs import MANIFEST_NAME
from threegan_jax.jobs.sidecars import check_sidecar_sources


@dataclass(frozen=True)
class ReadOptions:
    """The settings of `ModelSource` that the user gives."""

    up: str | None = None
    unit: float = 1.0
    theme: str | None = None


@dataclass(frozen=True)
class ModelGroup:
    """Models that share files. No file belongs to two groups, so groups can be cleaned independently."""

    sources: Sequence[ModelSource]
    references: Mapping[Path, Collection[Path]]  # by model: the images, buffers and libraries that it uses

    @property
    def files(self) -> set[Path]:
        return set(self.references).union(*self.references.values())


@dataclass(frozen=True)
class CityPlan:
    directory: InputDirectory
    output: Path
    steps: Path | None
    report: Path | None
    sidecars: Mapping[str, Path]  # directories by role
    groups: Sequence[ModelGroup]
    other_files: Sequence[Path]  # copied without being read as part of a model
    problems: Sequence[str] = ()  # missing files and unsupported encodings
    errors: Mapping[Path, Exception] = field(default_factory=dict)  # by invalid model


def make_city_plan(
    source: Path,
    output: Path,
    options: ReadOptions,
    *,
    steps: Path | None = None,
    report: Path | None = None,
    sidecars: Mapping[str, Path] | None = None,
) -> CityPlan:
    """Returns the plan to clean the model file or the directory `source` into the directory `output`.

    Raises:
        InputError: if there is no model, a single model is invalid, or an output would replace an input.
    """
    sidecars = sidecars or {}
    _check_arguments(source, output, options, steps, sidecars)
    directory = InputDirectory(
        source if source.is_dir() else source.parent if not source.is_symlink() else source.resolve().parent
    )
    problems: list[str] = []
    errors: dict[Path, Exception] = {}
    if source.is_dir():
        excluded = {path.resolve() for path in (output, steps, report, *sidecars.values()) if path}
        files = set(_list_files(directory, excluded, problems))
    else:
        files = {Path(source.resolve().name)}
    detected = {path: formats.detect_format(directory.root / path) for path in sorted(files)}
    if not any(detected.values()):
        verb = "contains no" if source.is_dir() else "is not a"
        raise InputError(f"{source} {verb} CityGML, CityJSON, OBJ, glTF or 3D Tiles model")

    def record_error(path: Path, error: Exception) -> None:
        if isinstance(error, UnsupportedEncodingError):
            problems.append(f"{path}: {error}")
        elif not source.is_dir() and path.name == source.name and len(path.parts) == 1:
            raise InputError(f"cannot read {source}: {error}") from error
        else:
            errors[path] = error

    tilesets: dict[Path, Tileset] = {}
    for path in (path for path, name in detected.items() if name == formats.TILESET):
        try:
            with formats.translate_errors(directory.root / path, formats.TILESET):
                tilesets[path] = read_tileset(directory, path)
        except (InputError, OSError) as error:
            record_error(path, error)
    tiles = Tileset()
    for tileset in sorted(
        tilesets.values(), key=lambda item: len(item.files)
    ):  # a parent overrides its parts
        tiles.transforms |= tileset.transforms
        tiles.up_axes |= tileset.up_axes
        problems += tileset.problems
        files |= tileset.files
    detected |= {path: formats.detect_format(directory.root / path) for path in files - detected.keys()}
    sources, references = {}, {}
    for path, name in sorted(detected.items()):
        if name is None or name == formats.TILESET:
            continue
        up, transforms = options.up or tiles.up_axes.get(path), tuple(tiles.transforms.get(path, ()))
        model = ModelSource(directory, path, name, up, options.unit, options.theme, transforms)
        try:
            found = formats.list_references(model)
        except (InputError, OSError) as error:
            record_error(path, error)
            continue
        sources[path], references[path] = model, {item.path for item in found if item.problem is None}
        problems += [f"{path}: {item.problem}" for item in found if item.problem is not None]
    groups = _group_models(sources, references)
    grouped_files = set().union(*(group.files for group in groups))
    _check_outputs(directory, files | grouped_files, output, steps, report)
    other_files = sorted(files - grouped_files)
    return CityPlan(
        directory, output, steps, report, sidecars, groups, other_files, list(dict.fromkeys(problems)), errors
    )


def group_by_shared_keys(key_sets: Sequence[Collection[object]]) -> list[list[int]]:
    """Returns the indices of `key_sets` in groups that are connected by common keys, in order."""
    first_users: dict[object, int] = {}
    edges = [
        (index, first_users.setdefault(key, index)) for index, keys in enumerate(key_sets) for key in keys
    ]
    groups = defaultdict(list)
    if key_sets:
        for index, label in enumerate(
            label_graph_components(len(key_sets), *np.array(edges, int).reshape(-1, 2).T)
        ):
            groups[label].append(index)
    return list(groups.values())


def _group_models(
    sources: Mapping[Path, ModelSource], references: Mapping[Path, set[Path]]
) -> list[ModelGroup]:
    paths = list(sources)
    return [
        ModelGroup([sources[paths[i]] for i in group], {paths[i]: references[paths[i]] for i in group})
        for group in group_by_shared_keys([references[path] | {path} for path in paths])
    ]


def _list_files(directory: InputDirectory, excluded: set[Path], problems: list[str]) -> Iterator[Path]:
    """Yields the regular files, without dot-files, `excluded` paths and the outputs of earlier runs."""
    for parent, subdirectories, names in directory.root.resolve().walk():
        subdirectories[:] = [
            name
            for name in subdirectories
            if not (
                name.startswith(".") or parent / name in excluded or (parent / name / MANIFEST_NAME).exists()
            )
        ]
        for name in names:
            path = (parent / name).relative_to(directory.root.resolve())
            if name.startswith(".") or parent / name in excluded:
                continue
            if (parent / name).is_symlink() and not directory.contains(path):
                problems.append(f"{path} is a symlink that leaves the input directory, and is not copied")
            elif (parent / name).is_file():
                yield path


def _check_arguments(
    source: Path, output: Path, options: ReadOptions, steps: Path | None, sidecars: Mapping[str, Path]
) -> None:
    if not source.exists():
        raise InputError(f"{source} does not exist")
    if options.up not in (None, "x", "y", "z"):
        raise InputError(f"up must be x, y or z, got {options.up!r}")
    if not 0 < options.unit < np.inf:
        raise InputError(f"unit must be a positive number of metres, got {options.unit}")
    check_sidecar_sources(sidecars)
    for role, path in {"output": output, "steps": steps, **sidecars}.items():
        if path is not None and path.exists() and not path.is_dir():
            raise InputError(f"--{role} must be a directory, got the file {path}")
        if path is not None and path.is_dir() and role in ("output", "steps"):
            is_inside = source.is_dir() and path.resolve().is_relative_to(source.resolve())
            has_files = any(not entry.name.startswith(".") for entry in path.iterdir())
            if is_inside and has_files and not (path / MANIFEST_NAME).exists():
                raise InputError(f"{path} holds input files; choose another directory for --{role}")


def _check_outputs(
    directory: InputDirectory, files: set[Path], output: Path, steps: Path | None, report: Path | None
) -> None:
    inputs = {(directory.root / path).resolve() for path in files}
    outputs = {(output / path).resolve() for path in files}
    for path in sorted(inputs & (outputs | {report.resolve()} if report else outputs)):
        raise InputError(f"{path} is an input, and would be overwritten; choose another output")
    if report and report.resolve() in outputs:
        raise InputError(f"{report} is part of the output; choose another file for --report")
    if steps and steps.resolve() in (output.resolve(), directory.root.resolve()):
        raise InputError(f"--steps must differ from the input and output directories, got {steps}")
