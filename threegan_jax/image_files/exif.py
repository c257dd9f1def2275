"""Rebuilds an EXIF block from the entries that cannot contain an image.

Entries are copied as raw bytes, because Pillow's writer changes the field types of unknown tags.
"""

import io
import struct
from collections.abc import Collection
from typing import IO, NamedTuple

from PIL import ExifTags

from threegan_jax.image_files.metadata_filter import is_safe_tag

PREFIX = b"Exif\0\0"
SUBDIRECTORY_TAGS = (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)
ASCII, SHORT, LONG = 2, 3, 4
_TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 18: 8}
_CHILDREN: dict[int, Collection[int]] = {ExifTags.IFD.Exif: (ExifTags.IFD.Interop,)}
_PADDING = 59932


class Entry(NamedTuple):
    """The value of one tag, in the byte order of its file."""

    field_type: int
    value: bytes


type Directory = dict[int, Entry | Directory]


def filter_exif(block: bytes | None, orientation: int) -> tuple[bytes | None, list[str]]:
    """Returns a new EXIF block, and descriptions of what was omitted from `block`.

    Args:
        block: with or without `PREFIX`.
        orientation: replaces the value of the Orientation tag, if there is one.
    """
    if not block:
        return None, []
    try:
        directory, byte_order, has_thumbnail = parse_exif(block)
    except ValueError, struct.error:
        return None, ["the EXIF metadata, which is damaged"]
    directory, omitted = _filter_directory(directory)
    if ExifTags.Base.Orientation in directory and orientation in range(1, 9):
        directory[ExifTags.Base.Orientation] = Entry(SHORT, struct.pack(f"{byte_order}H", orientation))
    return serialize_exif(directory, byte_order), ["the EXIF thumbnail"] * has_thumbnail + omitted


def parse_exif(block: bytes) -> tuple[Directory, str, bool]:
    """Returns the first directory of `block`, its `struct` byte order, and whether a second one follows."""
    while block.startswith(PREFIX):
        block = block.removeprefix(PREFIX)
    if block[:2] not in (b"II", b"MM"):
        raise ValueError(f"expected a TIFF header, got {block[:2]!r}")
    byte_order = "<" if block[:2] == b"II" else ">"
    (offset,) = struct.unpack_from(f"{byte_order}I", block, 4)
    (entry_count,) = struct.unpack_from(f"{byte_order}H", block, offset)
    next_offset = block[offset + 2 + 12 * entry_count :][:4]
    return read_directory(io.BytesIO(block), offset, byte_order), byte_order, any(next_offset)


def serialize_exif(directory: Directory, byte_order: str) -> bytes:
    """Returns an EXIF block, with `PREFIX`, whose only top-level directory is `directory`."""
    header = (b"II" if byte_order == "<" else b"MM") + struct.pack(f"{byte_order}HI", 42, 8)
    return PREFIX + header + serialize_directory(directory, byte_order, len(header))


def read_directory(
    file: IO[bytes],
    offset: int,
    byte_order: str,
    *,
    is_bigtiff: bool = False,
    tags: Collection[int] | None = None,
    subdirectory_tags: Collection[int] = SUBDIRECTORY_TAGS,
) -> Directory:
    """Returns the image file directory (IFD) at `offset` in `file`, without its invalid entries.

    Args:
        file: a TIFF file, or an EXIF block without `PREFIX`.
        offset: in bytes.
        byte_order: "<" or ">".
        is_bigtiff: counts and offsets have 64 bits.
        tags: those to read. By default, all.
        subdirectory_tags: those whose values are offsets of directories, which are read too.
    """
    count_format = struct.Struct(byte_order + ("Q" if is_bigtiff else "H"))
    entry_format = struct.Struct(byte_order + ("HHQ8s" if is_bigtiff else "HHI4s"))
    file_size = file.seek(0, io.SEEK_END)
    if offset + count_format.size > file_size:
        return {}
    file.seek(offset)
    table = file.read(min(count_format.unpack(file.read(count_format.size))[0], 2**16) * entry_format.size)
    directory: Directory = {}
    remaining_size = file_size  # values do not overlap in a valid file
    for tag, field_type, count, field in entry_format.iter_unpack(
        table[: len(table) - len(table) % entry_format.size]
    ):
        size = count * _TYPE_SIZES.get(field_type, 0)
        if not size or (tags is not None and tag not in tags):
            continue
        pointer = int.from_bytes(field[:size], "little" if byte_order == "<" else "big")
        if tag in subdirectory_tags:
            directory[tag] = read_directory(
                file, pointer, byte_order, is_bigtiff=is_bigtiff, subdirectory_tags=_CHILDREN.get(tag, ())
            )
        elif tag in (*SUBDIRECTORY_TAGS, ExifTags.IFD.Interop):  # misplaced, so its offset would be stale
            continue
        elif size <= len(field):
            directory[tag] = Entry(field_type, field[:size])
        elif pointer + size <= file_size and size <= remaining_size:
            file.seek(pointer)
            directory[tag], remaining_size = Entry(field_type, file.read(size)), remaining_size - size
    return directory


def serialize_directory(directory: Directory, byte_order: str, offset: int) -> bytes:
    """Returns `directory` and its values as a classic TIFF IFD that is to be written at the even `offset`."""
    table, values = struct.pack(f"{byte_order}H", len(directory)), b""
    values_offset = offset + 2 + 12 * len(directory) + 4
    for tag, entry in sorted(directory.items()):
        field = struct.pack(f"{byte_order}I", values_offset + len(values))
        if isinstance(entry, dict):
            field_type, count = LONG, 1
            values += serialize_directory(entry, byte_order, values_offset + len(values))
        else:
            field_type, count = entry.field_type, len(entry.value) // _TYPE_SIZES[entry.field_type]
            if len(entry.value) <= 4:
                field = entry.value
            else:
                values += entry.value + bytes(len(entry.value) % 2)
        table += struct.pack(f"{byte_order}HHI4s", tag, field_type, count, field)
    return table + bytes(4) + values


def describe_tag(tag: int) -> str:
    """Returns the name of `tag` for a note."""
    return "the maker notes" if tag == ExifTags.Base.MakerNote else f"the tag {ExifTags.TAGS.get(tag, tag)}"


def _filter_directory(directory: Directory) -> tuple[Directory, list[str]]:
    kept: Directory = {}
    omitted = []
    for tag, entry in directory.items():
        if isinstance(entry, dict):
            kept[tag], omitted_below = _filter_directory(entry)
            omitted += omitted_below
        elif is_safe_tag(tag, *entry):
            kept[tag] = entry
        elif tag != _PADDING:
            omitted.append(describe_tag(tag))
    return kept, omitted
