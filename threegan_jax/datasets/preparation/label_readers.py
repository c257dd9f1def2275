"""Readers of the public sets' label files. Each returns (H, W) uint8 `label_codes` of the given shape."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from threegan_jax import classes
from threegan_jax.datasets.label_codes import OBJECT_STRIDE
from threegan_jax.errors import InputError
from threegan_jax.image_files.class_maps import SCHEMES
from threegan_jax.image_files.labels import read_labels
from threegan_jax.image_files.photos import read_photo

type Shape = tuple[int, int]
type Color = tuple[int, int, int]


def _make_code(class_id: int, object_id: int = classes.NO_OBJECT) -> int:
    return class_id if class_id == classes.UNLABELLED else class_id + OBJECT_STRIDE * (object_id + 1)


UNKNOWN = classes.UNLABELLED
WALL, DOOR, WINDOW, RAILING, TREE, SKY, GROUND = map(
    _make_code,
    (
        classes.WALL,
        classes.DOOR,
        classes.WINDOW,
        classes.RAILING,
        classes.VEGETATION,
        classes.SKY,
        classes.OTHER,
    ),
)
VEHICLE, PERSON, POLE, LAWN = (
    _make_code(classes.OTHER, x) for x in (classes.VEHICLE, classes.PERSON, classes.POLE, classes.LAWN)
)

_CAR_VALUES = (2, (128, 0, 128))  # in eTRIMS and LabelMeFacade
_TMBUD: dict[Color, int] = {
    (0, 0, 0): UNKNOWN,
    (0, 125, 125): WALL,
    (125, 125, 0): DOOR,
    (255, 255, 0): WINDOW,
    (0, 0, 255): SKY,
    (0, 255, 0): classes.VEGETATION,  # or lawn
    (125, 125, 125): GROUND,
    (255, 0, 0): classes.OTHER,  # vehicles, people and poles
}
_CAMVID: dict[Color, int] = {
    color: code
    for code, colors in {
        # Void, free-standing walls, bridges, tunnels, lettering, low vegetation, animals and carts.
        UNKNOWN: [
            (0, 0, 0),
            (64, 192, 0),
            (0, 128, 64),
            (64, 0, 64),
            (128, 128, 64),
            (192, 192, 0),
            (64, 128, 64),
            (64, 0, 192),
        ],
        WALL: [(128, 0, 0), (192, 0, 128)],
        TREE: [(128, 128, 0)],
        SKY: [(128, 128, 128)],
        GROUND: [
            (128, 64, 128),
            (128, 0, 192),
            (192, 0, 64),
            (0, 0, 192),
            (64, 192, 128),
            (128, 128, 192),
            (64, 64, 128),
        ],
        VEHICLE: [
            (64, 0, 128),
            (64, 128, 192),
            (192, 128, 192),
            (192, 64, 128),
            (128, 64, 64),
            (192, 0, 192),
        ],
        PERSON: [(64, 64, 0), (192, 128, 64), (0, 128, 192)],
        POLE: [(192, 192, 128), (0, 0, 64), (192, 128, 128), (0, 64, 64)],
    }.items()
    for color in colors
}
# Cityscapes' label ids.
_KITTI = {
    **dict.fromkeys(range(34), UNKNOWN),
    **dict.fromkeys((7, 8, 9, 10, 13, 14), GROUND),
    **dict.fromkeys(range(17, 21), POLE),
    **dict.fromkeys((24, 25), PERSON),
    **dict.fromkeys(range(26, 34), VEHICLE),
    **{11: WALL, 21: TREE, 22: LAWN, 23: SKY},
}
# By YOLO class index, from back to front. The set's fences include solid walls.
_SWISS = {
    2: WALL,
    6: GROUND,
    9: WINDOW,
    5: WINDOW,
    0: RAILING,
    3: UNKNOWN,
    4: GROUND,
    8: TREE,
    1: VEHICLE,
    7: POLE,
}


def read_facade_labels(scheme: str, path: Path, shape: Shape) -> np.ndarray:
    """Reads CMP's or ECP's labels, which have no objects."""
    return read_labels(path, {value: _make_code(x) for value, x in SCHEMES[scheme].items()}, shape)


def read_etrims_labels(path: Path, shape: Shape) -> np.ndarray:
    """Reads eTRIMS's or LabelMeFacade's labels. Their wall and vegetation cover poles, people and lawn."""
    codes = {
        value: x if x in (classes.WALL, classes.VEGETATION) else _make_code(x)
        for value, x in SCHEMES["etrims"].items()
    }
    return read_labels(path, codes | dict.fromkeys(_CAR_VALUES, VEHICLE), shape)


def read_kitti_labels(path: Path, shape: Shape) -> np.ndarray:
    return read_labels(path, dict(_KITTI.items()), shape)


def read_tmbud_labels(path: Path, shape: Shape) -> np.ndarray:
    return _read_nearest_colors(path, _TMBUD, shape)


def read_camvid_labels(path: Path, shape: Shape) -> np.ndarray:
    return _read_nearest_colors(path, _CAMVID, shape)


def read_swiss_labels(path: Path, shape: Shape) -> np.ndarray:
    """Rasterises YOLO polygons: a class index and then x, y pairs in [0, 1] on each line."""
    codes = Image.new("L", shape[::-1], UNKNOWN)
    try:
        rows = [line.split() for line in path.read_text().splitlines() if line.strip()]
        for index, *coordinates in sorted(rows, key=lambda row: list(_SWISS).index(int(row[0]))):
            points = np.array(coordinates, float).reshape(-1, 2) * shape[::-1]
            ImageDraw.Draw(codes).polygon(points.ravel().tolist(), fill=_SWISS[int(index)])
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot read {path} as YOLO polygons: {error}") from error
    return np.asarray(codes)


def _read_nearest_colors(path: Path, codes: Mapping[Color, int], shape: Shape) -> np.ndarray:
    """These sets' label images have a few pixels of intermediate colours."""
    palette = Image.new("P", (1, 1))
    palette.putpalette([channel for color in codes for channel in color])
    colors = Image.fromarray(read_photo(path).rgb).resize(shape[::-1], Image.Resampling.NEAREST)
    indices = np.asarray(colors.quantize(palette=palette, dither=Image.Dither.NONE))
    return np.array(list(codes.values()), np.uint8)[indices]
