"""The names that `remove` accepts. Importing this module imports no JAX."""

from collections.abc import Sequence

from threegan_jax import classes
from threegan_jax.errors import InputError, get_choice

OBJECT_TARGETS = ("vehicle", "person", "pole")
_SUGGESTIONS = {
    "vehicle": ("car", "truck", "van", "bus", "bicycle", "bike", "motorcycle", "vehicle"),
    "person": ("people", "pedestrian", "human", "person"),
    "pole": ("sign", "lamp", "lamppost", "post", "streetlight", "pole"),
    "vegetation": ("tree", "bush", "bushes", "shrub", "hedge", "plant", "foliage"),
}


def parse_targets(remove: str | Sequence[str]) -> frozenset[str]:
    """Returns the names in `remove`: classes, or members of `OBJECT_TARGETS`.

    Raises:
        InputError: for an unknown name. If it is a common synonym, the message suggests the valid name.
    """
    names = [remove] if isinstance(remove, str) else list(remove)
    for name in names:
        for target, synonyms in _SUGGESTIONS.items():
            if name != target and (name in synonyms or name.removesuffix("s") in synonyms):
                raise InputError(f"unknown class {name!r}; did you mean {target!r}?")
        get_choice("class", name, dict.fromkeys([*classes.NAMES, *OBJECT_TARGETS]))
    return frozenset(names)
