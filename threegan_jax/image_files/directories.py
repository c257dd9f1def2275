"""Lists the photos in a directory, and pairs each with its mask or label file (its sidecar)."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from threegan_jax.errors import InputError

# The formats that are written, by suffix.
FORMATS = {
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".jpe": "JPEG",
    ".jfif": "JPEG",
    ".mpo": "JPEG",
    ".jp2": "JPEG2000",
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
PHOTO_SUFFIXES = {*FORMATS, ".avif", ".heic", ".heif", ".hif", ".j2c", ".j2k", ".jpf", ".jpx"}
SIDECAR_SUFFIXES = {*PHOTO_SUFFIXES, ".bmp", ".gif", ".txt"}


def list_photos(directory: str | os.PathLike[str], skip: Collection[Path] = ()) -> list[Path]:
    """Returns the sorted paths of the photos at any depth in `directory`, except those in or under `skip`."""
    return list_files(directory, PHOTO_SUFFIXES, skip)


def list_files(
    directory: str | os.PathLike[str], suffixes: Collection[str], skip: Collection[Path] = ()
) -> list[Path]:
    """Returns the sorted paths of the files at any depth in `directory`, except dot-files.

    Args:
        directory: searched recursively, following symbolic links.
        suffixes: in lower case, with the dot.
        skip: files and directories to exclude.
    """
    paths = _walk_directory(Path(directory), frozenset(path.resolve() for path in skip))
    return sorted(path for path in paths if path.suffix.lower() in suffixes)


def _walk_directory(directory: Path, skip: frozenset[Path]) -> Iterator[Path]:
    resolved = directory.resolve()
    skip |= {resolved}  # breaks cycles of symbolic links
    for entry in os.scandir(directory):
        target = Path(entry).resolve() if entry.is_symlink() else resolved / entry.name
        if entry.name.startswith(".") or target in skip:
            continue
        if entry.is_dir():
            yield from _walk_directory(directory / entry.name, skip)
        else:
            yield directory / entry.name


def normalize_path(path: Path) -> str:
    """Returns `path` case-folded and in Unicode NFC, as macOS and Windows compare it."""
    return unicodedata.normalize("NFC", path.as_posix()).casefold()


@dataclass(frozen=True)
class SidecarIndex:
    """A directory of masks or labels, indexed by the normalised paths of the photos that they pair with."""

    directory: Path
    candidates: Mapping[str, Sequence[Path]]

    def find(self, photo: Path) -> Path | None:
        """Returns the sidecar of `photo`, a path relative to the photos' directory, or None.

        Raises:
            InputError: if several files pair with `photo`.
        """
        stem = photo.with_suffix("")
        keys = {normalize_path(stem), normalize_path(photo)}
        matches = sorted({path for key in keys for path in self.candidates.get(key, ())})
        # On a case-sensitive file system, `a.jpg` takes `a.png` and leaves `A.png` to `A.jpg`.
        prefix = str(self.directory / stem)
        matches = [path for path in matches if str(path).startswith(prefix)] or matches
        matches = [path for path in matches if path.suffix.lower() != ".txt"] or matches
        if len(matches) > 1:
            raise InputError(f"{' and '.join(map(str, matches))} both pair with {photo}; keep one")
        return matches[0] if matches else None


def index_sidecars(
    directory: str | os.PathLike[str],
    tags: Sequence[str] = (),
    photos: Collection[Path] = (),
    *,
    beside_photos: bool = False,
) -> SidecarIndex:
    """Indexes `directory`, so that `a.jpg` pairs with `a.png`, `a.jpg.png`, `a_TAG.png` or `a_TAG001.png`.

    Args:
        directory: searched recursively.
        tags: words such as "mask" that may follow the photo's stem, after `_`, `-`, `.` or a space.
        photos: relative paths. A file with the exact stem of one of them pairs with no other.
        beside_photos: `directory` also holds the photos, so a file with a photo's plain stem is a photo.
    """
    stems = {normalize_path(photo.with_suffix("")) for photo in photos}
    candidates = defaultdict(list)
    for path in list_files(directory, SIDECAR_SUFFIXES):
        stem = normalize_path(path.relative_to(directory).with_suffix(""))
        if not beside_photos or Path(stem).suffix in PHOTO_SUFFIXES:
            candidates[stem].append(path)
        if (beside_photos or stem not in stems) and (untagged := remove_tag(stem, tags)):
            candidates[untagged].append(path)
    return SidecarIndex(Path(directory), dict(candidates))


def remove_tag(stem: str, tags: Sequence[str]) -> str | None:
    """Returns "a" for the normalised `stem` "a_mask" or "a_mask001", or None if it ends in none of `tags`."""
    match = tags and re.fullmatch(rf"(.+?)[-_. ](?:{'|'.join(tags)})[-_]?\d*", stem)
    return match[1] if match else None
