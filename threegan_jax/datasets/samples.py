"""A labelled photo, its split, and the classes that its set's labels may stand for."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from threegan_jax.classes import BUILDING, COUNT, DOOR, OTHER, RAILING, ROOF, VEGETATION, WALL, WINDOW

SPLITS = ("train", "validation", "test")
LABELMEFACADE, PROCEDURAL = "labelmefacade", "procedural"
OWN, MODEL_LABELLED = "own", "model-labelled"
NO_TRAINING_PHOTO = "no photo falls in the training split, which takes three names in four; add more"

# By set: the classes that the label WALL may also stand for, because the set does not mark them.
_ALSO_WALL = {
    "etrims": (ROOF, RAILING),
    "tmbud": (ROOF, RAILING),
    "swiss": (ROOF, DOOR, RAILING),
    **dict.fromkeys((LABELMEFACADE, "camvid", "kitti"), (ROOF, RAILING, WINDOW, DOOR)),
}


@dataclass(frozen=True)
class Entry:
    """The metadata needed to plan crops of a photo without decoding it. Stored sets record these fields."""

    name: str
    origin: str  # the set; "<set>/model-labelled" for a photo of a public set that came without labels
    height: int
    width: int
    building: float  # fractions of the pixels
    vegetation: float


@dataclass(frozen=True)
class Sample:
    name: str
    origin: str
    image: np.ndarray  # (H, W, 3) uint8
    labels: np.ndarray  # (H, W) uint8 class ids
    objects: np.ndarray | None = None  # (H, W) uint8 object ids, UNLABELLED where unknown

    def make_entry(self) -> Entry:
        fractions = np.bincount(self.labels.ravel(), minlength=COUNT) / self.labels.size
        height, width = self.labels.shape
        building, vegetation = float(fractions[list(BUILDING)].sum()), float(fractions[VEGETATION])
        return Entry(self.name, self.origin, height, width, building, vegetation)

    def map_planes(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Returns a copy with `function` applied to the image and to each label plane."""
        objects = None if self.objects is None else function(self.objects)
        return replace(self, image=function(self.image), labels=function(self.labels), objects=objects)


def hash_stem(stem: str) -> int:
    return int(hashlib.sha256(stem.encode(errors="surrogateescape")).hexdigest(), 16)


def get_split(stem: str) -> str:
    """Returns a split in the ratio 75 / 15 / 10 from `stem` alone, so adding photos moves no other."""
    percentile = hash_stem(stem) % 100
    return SPLITS[(percentile >= 75) + (percentile >= 90)]


def get_meanings(origin: str) -> np.ndarray:
    """Returns `Batch.meanings` for one set: row `i` marks the classes that its label `i` may stand for."""
    table = np.eye(COUNT + 1, COUNT, dtype=bool)
    table[COUNT] = True
    table[WALL, list(_ALSO_WALL.get(origin, ()))] = True
    if origin in ("cmp", "ecp"):  # they label the wall behind a tree
        table[:, VEGETATION] = True
    if origin == "tmbud":  # its vegetation includes lawn
        table[VEGETATION, OTHER] = True
    return table
