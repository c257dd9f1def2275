"""Groups occluder pixels into whole objects on the coarse grid, and selects those to remove."""

import functools
from dataclasses import dataclass

import numpy as np

from threegan_jax import classes
from threegan_jax.inference.geometry import label_components
from threegan_jax.inference.masks.crowns import split_crowns
from threegan_jax.inference.masks.foreground import select_crowns
from threegan_jax.inference.masks.grids import propagate_ids
from threegan_jax.inference.segmentation import PERSON, POLE, VEHICLE

OCCLUDERS = (classes.VEGETATION, VEHICLE, PERSON, POLE)


@dataclass(frozen=True, eq=False)
class Instances:
    """The objects of one photo: crowns, and connected components of other occluders and of `targets`.

    They are computed on first use, since the fill of a given mask does not need them.

    Attributes:
        image: (h, w, 3) float32 in [0, 1].
        extended_ids: (h, w) uint8.
        targets: The extended ids to remove.
        select_all: Whether crowns that occlude no building are selected too.
    """

    image: np.ndarray
    extended_ids: np.ndarray
    targets: set[int]
    select_all: bool

    @property
    def ids(self) -> np.ndarray:
        """(h, w) int32, consecutive from 1, and 0 where there is no object."""
        return self._ids_and_selection[0]

    @property
    def selected(self) -> np.ndarray:
        """(N + 1,) bool: whether each id is removed."""
        return self._ids_and_selection[1]

    def find_nearest(self, *, selected: bool) -> np.ndarray:
        """Returns (h, w): the id of the nearest object with this value of `selected`, or 0 if none has."""
        return propagate_ids(self.ids * (self.selected == selected)[self.ids])

    @functools.cached_property
    def _ids_and_selection(self) -> tuple[np.ndarray, np.ndarray]:
        ids = split_crowns(self.image, self.extended_ids == classes.VEGETATION)
        selected = [False] + [classes.VEGETATION in self.targets] * int(ids.max())
        if any(selected) and not self.select_all:
            selected = select_crowns(ids, self.extended_ids).tolist()
        for extended_id in sorted({*OCCLUDERS, *self.targets} - {classes.VEGETATION}):
            components, _ = label_components(self.extended_ids == extended_id)
            ids = np.where(components > 0, components + (len(selected) - 1), ids)
            selected += [extended_id in self.targets] * int(components.max())
        return ids, np.array(selected)
