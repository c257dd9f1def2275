"""Separates the photos in an input directory from earlier outputs, sidecars and unsupported files."""

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from threegan_jax.errors import InputError
from threegan_jax.image_files.directories import PHOTO_SUFFIXES, list_files, normalize_path, remove_tag
from threegan_jax.jobs.outputs import read_manifest
from threegan_jax.jobs.receipts import RECEIPTS_NAME
from threegan_jax.jobs.sidecars import TAGS

STEPS = ("mask", "edges", "labels", "overview")
UNSUPPORTED_SUFFIXES = {
    *(".bmp", ".exr", ".gif", ".jxl", ".psd"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),  # camera raw
}


def find_photos(
    directory: Path, sidecar_sources: Mapping[str, Path], excluded: Collection[Path]
) -> tuple[list[Path], list[str]]:
    """Returns the photos' paths relative to `directory`, and a message for each group of skipped images.

    Args:
        directory: searched recursively.
        sidecar_sources: files or directories by role. One of them may be `directory`.
        excluded: this run's output directories.

    Raises:
        InputError: if there is no photo.
    """
    beside_roles = [role for role, path in sidecar_sources.items() if path.samefile(directory)]
    paths = list_files(
        directory, PHOTO_SUFFIXES | UNSUPPORTED_SUFFIXES, [*excluded, *sidecar_sources.values()]
    )
    names = [path.relative_to(directory) for path in paths]
    outputs = find_earlier_outputs(directory, names)
    sidecars = _find_sidecar_names(names, include_double_suffix=bool(beside_roles))
    photos, skipped = [], defaultdict(list)
    for name in names:
        if name in sidecars:
            if not beside_roles:
                skipped[f"named like masks or labels (--mask {directory} would use them)"].append(name)
        elif name.suffix.lower() not in PHOTO_SUFFIXES:
            skipped["in unsupported formats"].append(name)
        elif name in outputs:
            skipped["that threegan wrote earlier"].append(name)
        else:
            photos.append(name)
    if not photos and outputs:  # a second pass over the results of several runs
        photos = [name for name in names if name in outputs and not _is_step_file(directory, name)]
        skipped.pop("that threegan wrote earlier", None)
    messages = [
        f"Skipping {len(group)} file(s) {reason}, such as {directory / group[0]}"
        for reason, group in skipped.items()
    ]
    if not photos:
        raise InputError(". ".join([f"{directory} holds no photos", *messages]))
    return photos, messages


def find_earlier_outputs(directory: Path, names: Collection[Path]) -> set[Path]:
    """Returns those of the relative paths `names` that are in earlier output or step subdirectories.

    `directory` itself may be an earlier output directory: its files are then meant as inputs.
    """
    get_manifest = functools.cache(lambda parent: read_manifest(directory / parent))
    has_receipts = functools.cache(lambda parent: (directory / parent / RECEIPTS_NAME).exists())
    return {
        name
        for name in names
        if _is_step_file(directory, name)
        or any(
            has_receipts(parent) or name.relative_to(parent).as_posix() in get_manifest(parent)
            for parent in name.parents[:-1]
        )
    }


def _is_step_file(directory: Path, name: Path) -> bool:
    """Recognises steps by their directory structure, since version 1 wrote no manifest."""
    return name.suffix == ".png" and any(
        parent.name in STEPS and all((directory / parent.with_name(step)).is_dir() for step in STEPS)
        for parent in name.parents[:-1]
    )


def _find_sidecar_names(names: Collection[Path], *, include_double_suffix: bool) -> set[Path]:
    """Returns those of `names` like `a_mask.png`, or optionally `a.jpg.png`, that are beside an `a.jpg`."""
    tags = sorted({tag for role_tags in TAGS.values() for tag in role_tags})
    stems = {name: normalize_path(name.with_suffix("")) for name in names}
    full_names = {normalize_path(name) for name in names}
    targets = full_names | set(stems.values())
    return {
        name
        for name, stem in stems.items()
        if remove_tag(stem, tags) in targets or (include_double_suffix and stem in full_names)
    }
