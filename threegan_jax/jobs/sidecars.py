"""Finds the masks, labels and edits of an image. A role is the name of an option, without `--`."""

from collections.abc import Collection, Mapping
from pathlib import Path

from threegan_jax.errors import InputError
from threegan_jax.image_files.directories import index_sidecars
from threegan_jax.jobs.edits import get_edits_path

# For each role, the words that may follow the photo's stem in the file name.
TAGS = {
    "mask": ("mask",),
    "labels": ("labels", "label"),
    "layout": ("layout",),
    "add-mask": ("add-mask", "add_mask", "add", "mask"),
    "keep": ("keep", "mask"),
    "avoid": ("avoid", "mask"),
}
REQUIRED_ROLES = ("mask", "labels")


class MissingSidecarError(InputError):
    """The directory of a role in `REQUIRED_ROLES` has no file for an image."""


class SidecarFinder:
    """Pairs images with the files of each role.

    Args:
        sources: by role (a key of `TAGS`, or "edits"), one file for all images or a directory.
        names: the images' relative paths, with a suffix.
        photo_directory: the directory of the images, if it may also be one of `sources`.
    """

    def __init__(
        self, sources: Mapping[str, Path], names: Collection[Path], photo_directory: Path | None = None
    ) -> None:
        check_sidecar_sources(sources)
        self._sources = sources
        self._indexes = {
            role: index_sidecars(
                path,
                TAGS[role],
                names,
                beside_photos=photo_directory is not None and path.samefile(photo_directory),
            )
            for role, path in sources.items()
            if role != "edits" and path.is_dir()
        }

    def find(self, name: Path) -> dict[str, Path]:
        """Returns the existing files of the image `name`, by role.

        Raises:
            MissingSidecarError: if a required file is missing.
            InputError: if two files pair with `name` in one role, or one file in two mask roles.
        """
        paths: dict[str, Path] = {}
        for role, source in self._sources.items():
            if role == "edits":
                path: Path | None = edits if (edits := get_edits_path(source, name)).exists() else None
            else:
                path = self._indexes[role].find(name) if role in self._indexes else source
            if path is not None:
                paths[role] = path
            elif role in REQUIRED_ROLES:
                raise MissingSidecarError(
                    f"it has no {role} file: expected {source / name.with_suffix('.png')}"
                )
        if "keep" in paths and paths["keep"] in (paths.get("mask"), paths.get("add-mask")):
            raise InputError(f"{paths['keep']} is given both as pixels to remove and as --keep")
        return paths


def check_sidecar_sources(sources: Mapping[str, Path]) -> None:
    """Raises `InputError` unless each of `sources` exists, and that of "edits" is a directory."""
    for role, path in sources.items():
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if role == "edits" and not path.is_dir():
            raise InputError(f"--edits must be a directory, got the file {path}")
