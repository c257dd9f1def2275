"""Reads the tile hierarchy of 3D Tiles 1.0 and 1.1."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from threegan_jax.city.references import InputDirectory
from threegan_jax.errors import InputError

_TEMPLATE_VARIABLE = re.compile(r"\{(?:level|x|y|z)\}")


@dataclass
class Tileset:
    """A tileset with the external tilesets that it includes."""

    files: set[Path] = field(default_factory=set)  # every referenced file
    transforms: dict[Path, list[np.ndarray]] = field(default_factory=dict)  # (4, 4) per tile, by content
    up_axes: dict[Path, str] = field(default_factory=dict)  # by content
    problems: list[str] = field(default_factory=list)


def read_tileset(directory: InputDirectory, path: Path) -> Tileset:
    """Returns the files that the tileset at `path` references, with the transforms of its contents."""
    tileset = Tileset()
    visited, pending = {path}, [(path, np.eye(4))]
    while pending:
        path, matrix = pending.pop()
        document = json.loads((directory.root / path).read_bytes())
        if "schemaUri" in document:
            _add_files(tileset, directory, path, document["schemaUri"])
        tiles = [(document["root"], matrix)]
        while tiles:
            tile, matrix = tiles.pop()
            matrix = matrix @ np.reshape(tile.get("transform", np.eye(4)), (4, 4)).T
            tiles += [(child, matrix) for child in tile.get("children", ())]
            extensions = tile.get("extensions", {})
            if implicit := tile.get("implicitTiling", extensions.get("3DTILES_implicit_tiling")):
                # Subtree files may reference buffers, which lie beside them.
                subtrees = _add_files(tileset, directory, path, implicit["subtrees"]["uri"])
                for parent in {subtree.parent for subtree in subtrees}:
                    buffers = (parent / file.name for file in (directory.root / parent).glob("*.bin"))
                    tileset.files.update(filter(directory.contains, buffers))
            multiple = tile.get(
                "contents", extensions.get("3DTILES_multiple_contents", {}).get("content", ())
            )
            for content in [tile["content"]] if "content" in tile else multiple:
                for file in _add_files(tileset, directory, path, content.get("uri") or content["url"]):
                    if file.suffix.lower() != ".json":
                        tileset.transforms.setdefault(file, []).append(matrix)
                        tileset.up_axes[file] = document["asset"].get("gltfUpAxis", "y").lower()
                    elif file not in visited:
                        visited.add(file)
                        pending.append((file, matrix))
    return tileset


def _add_files(tileset: Tileset, directory: InputDirectory, referrer: Path, uri: str) -> list[Path]:
    """Records and returns the files that `uri` names; an implicit tiling's template names many."""
    uris = [uri]
    if _TEMPLATE_VARIABLE.search(uri) and not re.search(r"^/|:|\.\.", uri):
        parent = directory.root / referrer.parent
        matches = parent.glob(_TEMPLATE_VARIABLE.sub("[0-9]*", uri.partition("?")[0]))
        uris = sorted(match.relative_to(parent).as_posix() for match in matches)
    files = []
    for name in uris:
        try:
            files.append(directory.resolve_uri(referrer, name))
        except InputError as error:
            tileset.problems.append(f"{referrer}: {error}")
    tileset.files.update(files)
    return files
