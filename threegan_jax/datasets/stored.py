"""The stored sets' common format: a versioned index, parts of bounded size, and the tree outlines."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from typing import Any

import cv2
import numpy as np
import safetensors.numpy
from etils import epath

from threegan_jax.datasets.samples import Entry
from threegan_jax.errors import InputError

VERSION = 1
INDEX = "threegan.json"
PACK, TFDS = "pack", "tfds"  # the kinds of set, and their directories
PART_BYTES = 15 * 2**20  # leaves room for the header, under 16 MiB


class SetWriter(ABC):
    """Collects a set's entries, and its files by kind and split, then writes the index."""

    def __init__(self, directory: epath.Path, kind: str) -> None:
        self._directory, self._kind, self._digest = directory, kind, hashlib.sha256()
        self._entries: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._parts: dict[str, dict[str, str]] = defaultdict(dict)  # by shard_group: each part's checksum
        self._buffers: dict[str, list[bytes]] = defaultdict(list)

    @abstractmethod
    def add_photo(self, split: str, entry: Entry, image: bytes, labels: bytes, objects: bytes) -> None:
        """Adds an encoded photo and its PNG label planes. `objects` is empty if it has no such plane."""

    def _add_entry(self, split: str, entry: Entry, *content: bytes) -> None:
        self._entries[split].append(astuple(entry))
        self._digest.update(b"".join(content))

    def _add_file(self, kind: str, split: str, content: bytes) -> None:
        shard_group = f"{kind}-{split}"
        if len(content) + sum(map(len, self._buffers[shard_group])) > PART_BYTES:
            self._flush(shard_group)
        self._buffers[shard_group].append(content)

    def add_outline(self, split: str, outline: np.ndarray) -> None:
        self._add_file("outlines", split, encode_ids(outline.astype(np.uint8)))

    def _flush(self, shard_group: str) -> None:
        files = self._buffers.pop(shard_group)
        ends = np.cumsum([len(file) for file in files])
        content = safetensors.numpy.save({"bytes": np.frombuffer(b"".join(files), np.uint8), "ends": ends})
        name = f"{shard_group}-{len(self._parts[shard_group]):03}.safetensors"
        (self._directory / name).write_bytes(content)
        self._parts[shard_group][name] = hashlib.sha256(content).hexdigest()

    def close(self) -> None:
        for shard_group in list(self._buffers):
            self._flush(shard_group)
        index = {"entries": self._entries, "parts": self._parts}
        self._digest.update(json.dumps(index).encode())
        write_index(self._directory, {"kind": self._kind, "digest": self._digest.hexdigest()[:16], **index})


class StoredSet:
    def __init__(self, directory: epath.Path) -> None:
        self.directory, path = directory, directory / INDEX
        try:
            index = json.loads(path.read_bytes())
            if (version := index["version"]) == VERSION:
                self.kind, self.fingerprint = index["kind"], f"{index['kind']}-{index['digest']}"
                self.entries = {
                    split: [Entry(*row) for row in rows] for split, rows in index["entries"].items()
                }
                self._parts = index["parts"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is not an index of training data; run `threegan prepare` again"
            ) from error
        if version != VERSION:
            raise InputError(
                f"{path} has format version {version}, not {VERSION}; run `threegan prepare` again"
            )

    def read_files(self, kind: str, split: str) -> Iterator[np.ndarray]:
        for name, checksum in self._parts.get(f"{kind}-{split}", {}).items():
            path = self.directory / name
            if not path.exists() or hashlib.sha256(content := path.read_bytes()).hexdigest() != checksum:
                raise InputError(f"{path} is missing or damaged; run `threegan prepare` again")
            arrays = safetensors.numpy.load(content)
            yield from np.split(arrays["bytes"], arrays["ends"][:-1])

    def read_outlines(self, split: str) -> list[np.ndarray]:
        return [decode_image(file, cv2.IMREAD_GRAYSCALE) > 0 for file in self.read_files("outlines", split)]


def encode_ids(ids: np.ndarray) -> bytes:
    """Returns a PNG file of (H, W) `ids`, unfiltered: flat areas compress as well, and decode faster."""
    options = [cv2.IMWRITE_PNG_COMPRESSION, 6, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]
    return cv2.imencode(".png", ids, options)[1].tobytes()


def decode_image(file: np.ndarray, mode: int) -> np.ndarray:
    return np.asarray(cv2.imdecode(file, mode))


def write_index(directory: epath.Path, fields: dict[str, Any]) -> None:
    (directory / INDEX).write_text(json.dumps({"version": VERSION, **fields}))


@contextmanager
def replace_directory(directory: epath.Path) -> Iterator[epath.Path]:
    """Yields a staging directory that replaces `directory` on success. It replaces only prepare's output."""
    if (
        directory.exists()
        and not (directory / INDEX).exists()
        and (not directory.is_dir() or any(directory.iterdir()))
    ):
        raise InputError(f"{directory} exists, and prepare did not write it; choose another directory")
    staging = directory.parent / f".{directory.name}.partial"
    staging.rmtree(missing_ok=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        directory.rmtree(missing_ok=True)
        staging.rename(directory)
    finally:
        staging.rmtree(missing_ok=True)
