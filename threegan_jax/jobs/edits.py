"""The corrections of one photo or wall, and their stored form under `--edits DIR`.

The edits of `north/12.jpg` are the ZIP archive `DIR/north/12.jpg.edits.zip`. It holds `edits.json` (the
format version and the variant) and those of `add-mask.png`, `keep.png`, `avoid.png` and `layout.png` that are
not empty. A single archive is replaced atomically, so a killed process never leaves planes of two revisions.
"""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
from PIL import Image

from threegan_jax import classes
from threegan_jax.errors import InputError
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.image_files.png import encode_png_array
from threegan_jax.image_files.raster import check_aspect_ratio, check_size, resize_nearest

VERSION = 1
SUFFIX = ".edits.zip"
_MANIFEST = "edits.json"
_MEMBERS = {"add_mask": "add-mask.png", "keep": "keep.png", "avoid": "avoid.png", "layout": "layout.png"}


@dataclass(frozen=True, eq=False)
class Edits:
    """Corrections in the displayed orientation. Each field is the `inpaint` argument of the same name.

    Attributes:
        add_mask: (H, W) bool, added to the mask.
        keep: (H, W) bool, excluded from the mask.
        avoid: (H, W) bool, never copied into a fill.
        layout: (H, W) uint8 class ids behind the mask, `classes.UNLABELLED` where the model decides.
        variant: the index of the fill. None defers to `--variant`.
    """

    add_mask: np.ndarray | None = None
    keep: np.ndarray | None = None
    avoid: np.ndarray | None = None
    layout: np.ndarray | None = None
    variant: int | None = None


def get_edits_path(directory: Path, name: str | PurePath) -> Path:
    """Returns the path of the archive for `name`, which need not exist.

    Args:
        directory: the value of `--edits`.
        name: a photo's path relative to the input directory, with its suffix, or a wall's name.
    """
    name = PurePath(name)
    if name.is_absolute() or ".." in name.parts or not name.name:
        raise InputError(f"name must be a relative path inside {directory}, got {str(name)!r}")
    return directory / name.with_name(name.name + SUFFIX)


def read_edits(path: Path, shape: tuple[int, ...] | None = None) -> Edits:
    """Returns the edits in the archive at `path`, or `Edits()` if there is no such file.

    Args:
        path: from `get_edits_path`.
        shape: the photo's (H, W). Planes of the same aspect ratio are resized to it.

    Raises:
        InputError: if the archive is corrupt, has another version, or has another aspect ratio.
    """
    if not path.exists():
        return Edits()
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] != VERSION:
                raise InputError(
                    f"{path} has format version {manifest['version']}; this release reads {VERSION}"
                )
            planes = {
                field: _decode_plane(archive.read(member), path, shape)
                for field, member in _MEMBERS.items()
                if member in archive.namelist()
            }
            variant = manifest["variant"]
    except InputError, MemoryError:
        raise
    except Exception as error:  # zipfile, zlib, json and Pillow share no base class
        raise InputError(f"cannot read the edits in {path}: {error}") from error
    if variant is not None and (not isinstance(variant, int) or variant < 0):
        raise InputError(f"variant in {path} must be an integer >= 0, got {variant!r}")
    layout = planes.pop("layout", None)
    return Edits(**{field: plane != 0 for field, plane in planes.items()}, layout=layout, variant=variant)


def write_edits(path: Path, edits: Edits) -> None:
    """Replaces the archive at `path` atomically, or deletes it if `edits` is empty.

    Equal edits give equal bytes, so that saving them again does not invalidate a receipt.

    Args:
        path: from `get_edits_path`.
        edits: planes that are None or empty are not stored.
    """
    members = {}
    for field, member in _MEMBERS.items():
        plane = getattr(edits, field)
        if plane is None:
            continue
        if field == "layout" and (plane != classes.UNLABELLED).any():
            members[member] = encode_png_array(np.asarray(plane, np.uint8), classes.PALETTE)
        elif field != "layout" and plane.any():
            members[member] = encode_png_array(np.asarray(plane, bool))
    if not members and edits.variant is None:
        path.unlink(missing_ok=True)
        return
    manifest = {"version": VERSION, "variant": None if edits.variant is None else int(edits.variant)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member, content in {_MANIFEST: json.dumps(manifest).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(member), content)  # ZipInfo's default timestamp is constant
    write_atomically(path, buffer.getvalue())


def merge_edits(base: Edits, override: Edits) -> Edits:
    """Returns the union of two sets of edits of one shape. Where they conflict, `override` takes precedence.

    Args:
        base: from `--add-mask`, `--keep`, `--avoid`, `--layout` and `--variant`.
        override: from `--edits`.
    """
    layout = base.layout if override.layout is None else override.layout
    if base.layout is not None and override.layout is not None:
        layout = np.where(override.layout == classes.UNLABELLED, base.layout, override.layout)
    return Edits(
        add_mask=_unite_masks(_subtract_mask(base.add_mask, override.keep), override.add_mask),
        keep=_unite_masks(_subtract_mask(base.keep, override.add_mask), override.keep),
        avoid=_unite_masks(base.avoid, override.avoid),
        layout=layout,
        variant=base.variant if override.variant is None else override.variant,
    )


def _decode_plane(content: bytes, path: Path, shape: tuple[int, ...] | None) -> np.ndarray:
    with Image.open(io.BytesIO(content), formats=["PNG"]) as image:
        check_size(path, image.height, image.width)
        if image.mode not in ("1", "L", "P"):
            raise InputError(f"the planes in {path} must have one channel, got mode {image.mode}")
        plane = np.array(image, np.uint8)
    if shape is None or plane.shape == shape[:2]:
        return plane
    check_aspect_ratio(path, plane.shape, shape)
    return resize_nearest(plane, shape)


def _unite_masks(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return second if first is None else first if second is None else first | second


def _subtract_mask(mask: np.ndarray | None, excluded: np.ndarray | None) -> np.ndarray | None:
    return mask if mask is None or excluded is None else mask & ~excluded
