"""The operations that the page sends, as pure functions from one `Edits` to the next.

| type | fields |
| --- | --- |
| stroke | brush (a key of `BRUSHES`), radius, points [[x, y], ...] |
| object | id, remove |
| opening | kind ("window" or "door"), oldBox, newBox: each [left, top, right, bottom] or null |
| variant | offset |
| reset | |

Coordinates are in pixels of the displayed photo, with (0, 0) at its top left corner.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.editor.openings import OPENING_CLASSES
from threegan_jax.errors import InputError, get_choice
from threegan_jax.jobs.edits import Edits

# For each brush, the value that it gives each plane of `Edits`.
BRUSHES = {
    "remove": {"add_mask": True, "keep": False, "avoid": False},
    "keep": {"add_mask": False, "keep": True},
    "avoid": {"add_mask": False, "keep": True, "avoid": True},
    "clear": {"add_mask": False, "keep": False, "avoid": False},
}
MAX_COORDINATE = 10**6
_FRACTION_BITS = 4  # of the coordinates that OpenCV draws with

type Operation = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Context:
    """What operations read besides the edits.

    Attributes:
        mask: (H, W) bool, the pixels that are filled with the current edits.
        objects: (H, W) int32 object ids, 0 for none.
        default_variant: the value of `--variant`.
    """

    mask: np.ndarray
    objects: np.ndarray
    default_variant: int


def apply_operation(edits: Edits, operation: Operation, context: Context) -> Edits:
    """Returns `edits` after `operation`. The arrays of `edits` are not modified.

    Raises:
        InputError: if a field of `operation` is missing or invalid.
    """
    handlers = {
        "stroke": _apply_stroke,
        "object": _toggle_object,
        "opening": _replace_opening,
        "variant": _change_variant,
        "reset": lambda *_: Edits(),
    }
    return get_choice("operation", str(operation.get("type")), handlers)(edits, operation, context)


def _apply_stroke(edits: Edits, operation: Operation, context: Context) -> Edits:
    values = get_choice("brush", str(operation.get("brush")), BRUSHES)
    points, radius = _get_numbers(operation, "points", (-1, 2)), float(_get_numbers(operation, "radius", ()))
    if not 0 < radius < 2**14:  # OpenCV limits the thickness to 2**15
        raise InputError(f"radius must be between 0 and {2**14}, got {radius}")
    # OpenCV puts integer coordinates at pixel centres, and draws nothing for a single point.
    vertices = np.rint((np.vstack([points[:1], points]) - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
    region = np.zeros(context.mask.shape, np.uint8)
    cv2.polylines(region, [vertices], False, (1,), max(1, int(2 * radius)), shift=_FRACTION_BITS)
    return _paint_region(edits, region.view(bool), values)


def _toggle_object(edits: Edits, operation: Operation, context: Context) -> Edits:
    object_id = int(_get_numbers(operation, "id", ()))
    region = context.objects == object_id
    if object_id <= 0 or not region.any():
        raise InputError(f"the photo has no object with id {object_id}")
    return _paint_region(edits, region, BRUSHES["remove" if operation.get("remove") else "keep"])


def _paint_region(edits: Edits, region: np.ndarray, values: Mapping[str, bool]) -> Edits:
    planes: dict[str, Any] = {}
    for name, value in values.items():
        if (plane := getattr(edits, name)) is None:
            planes[name] = region if value else None
        else:
            planes[name] = plane | region if value else plane & ~region
    return replace(edits, **planes)


def _replace_opening(edits: Edits, operation: Operation, context: Context) -> Edits:
    class_id = get_choice("kind", str(operation.get("kind")), OPENING_CLASSES)
    unlabelled = np.uint8(classes.UNLABELLED)
    layout = np.full(context.mask.shape, unlabelled) if edits.layout is None else edits.layout.copy()
    if operation.get("oldBox") is not None:
        box = _get_slices(operation, "oldBox")
        # Wall stops the model from predicting the opening again. Outside the mask, it would be a wrong label.
        replacement = np.where(context.mask[box], np.uint8(classes.WALL), unlabelled)
        np.copyto(layout[box], replacement, where=(layout[box] == class_id) | (layout[box] == unlabelled))
    if operation.get("newBox") is not None:
        layout[_get_slices(operation, "newBox")] = class_id
    return replace(edits, layout=layout)


def _change_variant(edits: Edits, operation: Operation, context: Context) -> Edits:
    current = context.default_variant if edits.variant is None else edits.variant
    variant = max(0, current + int(_get_numbers(operation, "offset", ())))
    return replace(edits, variant=None if variant == context.default_variant else variant)


def _get_slices(operation: Operation, name: str) -> tuple[slice, slice]:
    left, top, right, bottom = np.rint(_get_numbers(operation, name, (4,))).astype(int).clip(0)
    return np.s_[top:bottom, left:right]


def _get_numbers(operation: Operation, name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        numbers = np.array(operation.get(name), float).reshape(shape)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers of shape {shape}: {error}") from error
    if not numbers.size or not (np.abs(numbers) <= MAX_COORDINATE).all():
        raise InputError(f"{name} must hold numbers between -{MAX_COORDINATE} and {MAX_COORDINATE}")
    return numbers
