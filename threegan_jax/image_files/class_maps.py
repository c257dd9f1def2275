"""Class maps, from the values in a label file to class ids: built in, or from a JSON file."""

import json
import os
import re
from pathlib import Path

from threegan_jax import classes
from threegan_jax.classes import DOOR, OTHER, RAILING, ROOF, SKY, UNLABELLED, VEGETATION, WALL, WINDOW
from threegan_jax.errors import InputError, get_choice

type Value = int | tuple[int, ...]  # a number, or a colour
type ClassMap = dict[Value, int]

BLACK = (0, 0, 0)
_IDS_BY_NAME = {name: index for index, name in enumerate(classes.NAMES)} | {"unlabelled": UNLABELLED}
_IDS: ClassMap = {index: index for index in _IDS_BY_NAME.values()}


def _make_palette_map(entries: list[tuple[tuple[int, int, int], int]]) -> ClassMap:
    """Maps both the index and the colour of each of `entries`, a data set's palette, to its class id."""
    return {value: class_id for index, (color, class_id) in enumerate(entries) for value in (index, color)}


_CMP = _make_palette_map([
    (BLACK, UNLABELLED),
    ((0, 0, 170), UNLABELLED),  # background, which mixes sky, street and neighbouring buildings
    ((0, 0, 255), WALL),
    ((0, 85, 255), WINDOW),
    ((0, 170, 255), DOOR),
    ((0, 255, 255), WALL),  # cornice
    ((85, 255, 170), WALL),  # sill
    ((170, 255, 85), RAILING),  # balcony
    ((255, 255, 0), WINDOW),  # blind
    ((255, 170, 0), WALL),  # decoration
    ((255, 85, 0), WALL),  # moulding
    ((255, 0, 0), WALL),  # pillar
    ((170, 0, 0), WINDOW),  # shop
])  # fmt: skip
_STREET = _make_palette_map([
    (BLACK, UNLABELLED),
    ((128, 0, 0), WALL),  # building
    ((128, 0, 128), OTHER),  # car
    ((128, 128, 0), DOOR),
    ((128, 128, 128), OTHER),  # pavement
    ((128, 64, 0), OTHER),  # road
    ((0, 128, 128), SKY),
    ((0, 128, 0), VEGETATION),
    ((0, 0, 128), WINDOW),
])  # fmt: skip

SCHEMES: dict[str, ClassMap] = {
    "threegan": _IDS | {tuple(classes.PALETTE[index].tolist()): index for index in _IDS_BY_NAME.values()},
    "ids": _IDS,
    "cmp": _CMP,
    "ecp": {
        BLACK: UNLABELLED,
        (255, 255, 0): WALL,
        (255, 0, 0): WINDOW,
        (128, 0, 255): RAILING,  # balcony
        (255, 128, 0): DOOR,
        (0, 255, 0): WINDOW,  # shop
        (0, 0, 255): ROOF,
        (128, 255, 255): SKY,
        (128, 128, 128): ROOF,  # chimney
    },
    "etrims": _STREET,
    "labelmefacade": _STREET,
    "artdeco": {-1: UNLABELLED, 0: DOOR, 1: WINDOW, 2: RAILING, 3: WINDOW, 4: WALL, 5: SKY, 6: ROOF},
}


def load_class_map(scheme: str | os.PathLike[str]) -> ClassMap:
    """Returns the class map that `scheme` names.

    Args:
        scheme: a key of `SCHEMES`, or a JSON file such as `{"3": "window", "#800000": "wall"}`.
    """
    if isinstance(scheme, str) and scheme.lower() in SCHEMES:
        return SCHEMES[scheme.lower()]
    path = Path(scheme)
    if not path.is_file():
        raise InputError(f"the class map {path} is neither a file nor one of {', '.join(SCHEMES)}")
    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=tuple)  # keeps duplicate keys
        if not isinstance(entries, tuple) or not entries:
            raise InputError('it must be one object, such as {"3": "window", "#800000": "wall"}')
        class_map: ClassMap = {}
        for value, name in entries:
            class_id = get_choice("class", str(name).strip().lower(), _IDS_BY_NAME)
            if class_map.setdefault(_parse_value(value), class_id) != class_id:
                raise InputError(f"{value!r} is given two classes")
    except ValueError as error:
        raise InputError(f"cannot read the JSON class map {path}: {error}") from error
    return class_map


def _parse_value(text: str) -> Value:
    text = text.strip()
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return tuple(bytes.fromhex(text[1:]))
    if (
        re.fullmatch(r"\d+([, ]+\d+){2}", text)
        and max(color := tuple(map(int, re.findall(r"\d+", text)))) < 256
    ):
        return color
    raise InputError(f"{text!r} is neither a number nor a colour such as '#800000' or '128,0,0'")
