"""The bytes of glTF, GLB and b3dm files: parsing them, and replacing the images that they embed."""

import base64
import bisect
import copy
import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from threegan_jax.city.references import InputDirectory
from threegan_jax.errors import InputError

type Json = dict[str, Any]

_B3DM_HEADER = struct.Struct("<4s6I")  # magic, version, total length, and the lengths of four tables
_ALIGNMENT = 8  # buffer views move by multiples of this, which keeps every component type aligned


class UnsupportedEncodingError(InputError):
    """A valid file, or a part of one, in an encoding that cannot be decoded."""


@dataclass(frozen=True)
class GltfContainer:
    directory: InputDirectory
    path: Path
    document: Json
    chunks: list[tuple[bytes, memoryview]] | None = None  # the GLB chunks after the JSON; None for .gltf
    b3dm_prefix: bytes = b""  # the header and the tables that precede the GLB
    feature_table: Json = field(default_factory=dict)
    feature_binary: bytes = b""
    batch_table: Json = field(default_factory=dict)
    _buffers: dict[int, memoryview] = field(default_factory=dict, repr=False)

    def read_buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            uri = self.document["buffers"][index].get("uri")
            self._buffers[index] = (
                (self.chunks or [])[0][1] if uri is None else memoryview(self._read_uri(uri))
            )
        return self._buffers[index]

    def read_view(self, index: int) -> memoryview:
        view = self.document["bufferViews"][index]
        if any("meshopt" in name for name in view.get("extensions", ())):
            raise UnsupportedEncodingError("meshopt compression is not supported")
        start = view.get("byteOffset", 0)
        return self.read_buffer(view["buffer"])[start : start + view["byteLength"]]

    def read_image(self, index: int) -> bytes:
        image = self.document["images"][index]
        return self._read_uri(image["uri"]) if "uri" in image else bytes(self.read_view(image["bufferView"]))

    def find_image_buffer(self, index: int) -> Path | None:
        """Returns the external buffer file that stores image `index`, if there is one."""
        image = self.document["images"][index]
        if "bufferView" not in image:
            return None
        uri = self.document["buffers"][self.document["bufferViews"][image["bufferView"]]["buffer"]].get("uri")
        return None if uri is None or uri.startswith("data:") else self.directory.resolve_uri(self.path, uri)

    def _read_uri(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return (self.directory.root / self.directory.resolve_uri(self.path, uri)).read_bytes()


def open_container(directory: InputDirectory, path: Path) -> GltfContainer:
    """Parses the glTF, GLB or b3dm file at `path`. The content decides the format."""
    content = memoryview((directory.root / path).read_bytes())
    if content[:2] == b"\x1f\x8b":
        raise UnsupportedEncodingError("gzip-compressed tiles are not supported; decompress them first")
    if content[:4] == b"cmpt":
        raise UnsupportedEncodingError("composite tiles are not supported")
    tables: list[bytes] = [b""] * 4
    start = 0
    if content[:4] == b"b3dm":
        start = _B3DM_HEADER.size
        for index, length in enumerate(_B3DM_HEADER.unpack_from(content)[3:]):
            tables[index] = bytes(content[start : start + length])
            start += length
        if content[start : start + 4] != b"glTF":
            raise UnsupportedEncodingError("b3dm files from before 3D Tiles 1.0 are not supported")
    if content[start : start + 4] != b"glTF":
        document, chunks = json.loads(bytes(content)), None
    else:
        text, *chunks = _split_chunks(content[start:])
        document = _parse_padded_json(bytes(text[1]))
    if not str(document["asset"]["version"]).startswith("2"):
        raise UnsupportedEncodingError("only glTF version 2 is supported")
    feature_table, batch_table = _parse_padded_json(tables[0]), _parse_padded_json(tables[2])
    prefix = bytes(content[:start])
    return GltfContainer(directory, path, document, chunks, prefix, feature_table, tables[1], batch_table)


def replace_images(container: GltfContainer, images: Mapping[int, bytes]) -> dict[Path, bytes]:
    """Returns the new content of each file that changes when embedded `images` are replaced, by index.

    Only the images' bytes, and the offsets and lengths that depend on them, differ from the input.
    """
    document = copy.deepcopy(container.document)
    replacements: dict[int, list[tuple[Json, bytes]]] = {}
    for index, content in images.items():
        image = document["images"][index]
        if "uri" in image:
            image["uri"] = _replace_data_uri(image["uri"], content)
        else:
            view = document["bufferViews"][image["bufferView"]]
            replacements.setdefault(view["buffer"], []).append((view, content))
    files, chunks = {}, list(container.chunks or ())
    for index, views in replacements.items():
        buffer = document["buffers"][index]
        content = _splice_views(document, index, container.read_buffer(index), views)
        if "uri" not in buffer:
            chunks[0] = chunks[0][0], memoryview(content)
        elif buffer["uri"].startswith("data:"):
            buffer["uri"] = _replace_data_uri(buffer["uri"], content)
        else:
            files[container.directory.resolve_uri(container.path, buffer["uri"])] = content
    text = json.dumps(document, separators=(",", ":")).encode()
    files[container.path] = (
        text if container.chunks is None else pack_glb(text, chunks, container.b3dm_prefix)
    )
    return files


def pack_glb(text: bytes, chunks: list[tuple[bytes, memoryview]], b3dm_prefix: bytes = b"") -> bytes:
    """Returns a GLB of the JSON `text` and `chunks`, or a b3dm file if `b3dm_prefix` is given."""
    text += b" " * (-(20 + len(text) + 8) % _ALIGNMENT)  # aligns the binary chunk's data
    padded = [(kind, bytes(data) + bytes(-len(data) % 4)) for kind, data in chunks]
    body = b"".join(struct.pack("<I4s", len(data), kind) + data for kind, data in [(b"JSON", text), *padded])
    glb = struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body
    if not b3dm_prefix:
        return glb
    glb += bytes(-(len(b3dm_prefix) + len(glb)) % _ALIGNMENT)
    return b3dm_prefix[:8] + struct.pack("<I", len(b3dm_prefix) + len(glb)) + b3dm_prefix[12:] + glb


def _split_chunks(glb: memoryview) -> list[tuple[bytes, memoryview]]:
    version, total_length = struct.unpack_from("<II", glb, 4)
    if version != 2:
        raise UnsupportedEncodingError("only glTF version 2 is supported")
    chunks, start = [], 12
    while start + 8 <= total_length:
        length, kind = struct.unpack_from("<I4s", glb, start)
        if start + 8 + length > len(glb):
            raise InputError("it is truncated")
        chunks.append((kind, glb[start + 8 : start + 8 + length]))
        start += 8 + length
    return chunks


def _splice_views(document: Json, index: int, old: memoryview, views: list[tuple[Json, bytes]]) -> bytes:
    """Returns buffer `index` with new content in `views`, and updates the ranges in `document`."""
    ranges = [  # meshopt stores its compressed range in an extension of the view
        item
        for view in document["bufferViews"]
        for item in (view, *view.get("extensions", {}).values())
        if item.get("buffer") == index
    ]
    parts: list[bytes | memoryview] = []
    position, ends, shifts = 0, [], [0]
    for view, content in sorted(views, key=lambda pair: pair[0].get("byteOffset", 0)):
        start = view.get("byteOffset", 0)
        padded = content + bytes((view["byteLength"] - len(content)) % _ALIGNMENT)
        parts += old[position:start], padded
        position = start + view["byteLength"]
        ends.append(position)
        shifts.append(shifts[-1] + len(padded) - view["byteLength"])
        view["byteLength"] = len(content)
    for item in ranges:
        if shift := shifts[bisect.bisect_right(ends, item.get("byteOffset", 0))]:
            item["byteOffset"] += shift
    length = document["buffers"][index]["byteLength"]
    document["buffers"][index]["byteLength"] += shifts[-1]
    return b"".join([*parts, old[position:length]])


def _replace_data_uri(uri: str, content: bytes) -> str:
    return f"{uri.partition(',')[0]},{base64.b64encode(content).decode()}"


def _parse_padded_json(text: bytes) -> Json:
    return json.loads(text.rstrip(b"\0 ") or b"{}")
