"""Resolves the file references of a model without leaving the input directory."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from threegan_jax.errors import InputError
from threegan_jax.image_files.directories import normalize_path

_ABSOLUTE_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|/")  # a URL scheme, a drive letter or a root


@dataclass(frozen=True)
class InputDirectory:
    """The only directory tree that is read. All other paths in this package are relative to `root`."""

    root: Path
    _listings: dict[Path, dict[str, list[str]]] = field(default_factory=dict, compare=False, repr=False)

    def resolve_uri(self, referrer: Path, uri: str) -> Path:
        """Returns the relative path of the file that `uri` names in the file `referrer`.

        Backslashes, percent-encoding and a different letter case are accepted.

        Raises:
            InputError: if `uri` is absolute, leaves `root` (also through a symlink), or names no file.
        """
        uri = uri.strip()
        for spelling in dict.fromkeys((uri, unquote(uri), unquote(uri.partition("?")[0]))):
            spelling = spelling.replace("\\", "/")
            if _ABSOLUTE_URI.match(spelling):
                raise InputError(f"{uri} is a URL or an absolute path, which is never read")
            parts = posixpath.normpath(posixpath.join(referrer.parent.as_posix(), spelling)).split("/")
            if parts[0] == "..":
                raise InputError(f"{uri} is outside the input directory; pass a directory that contains it")
            path = Path()
            for part in parts:
                if (name := self._match_name(path, part)) is None:
                    break
                path /= name
                if not self.contains(path):
                    raise InputError(f"{uri} is a symlink that leaves the input directory")
            else:
                if (self.root / path).is_file():
                    return path
        raise InputError(f"{uri} does not exist")

    def contains(self, path: Path) -> bool:
        """Returns whether the relative `path` is still under `root` after symlinks are resolved."""
        return (self.root / path).resolve().is_relative_to(self.root.resolve())

    def _match_name(self, directory: Path, name: str) -> str | None:
        if directory not in self._listings:
            listing: dict[str, list[str]] = {}
            if (self.root / directory).is_dir():
                for entry in os.scandir(self.root / directory):
                    listing.setdefault(normalize_path(Path(entry.name)), []).append(entry.name)
            self._listings[directory] = listing
        matches = self._listings[directory].get(normalize_path(Path(name)), [])
        return name if name in matches else matches[0] if len(matches) == 1 else None
