"""Selects and weights the photos for training, for validation and as sources of pasted trees."""

from collections.abc import Sequence

import numpy as np

from threegan_jax.datasets.options import WEIGHTED_SETS, Options
from threegan_jax.datasets.samples import LABELMEFACADE, MODEL_LABELLED, PROCEDURAL, Entry
from threegan_jax.errors import InputError

_MIN_DONOR_VEGETATION = 0.08


def compute_photo_probabilities(entries: Sequence[Entry], options: Options) -> np.ndarray:
    """Returns the (N,) probabilities with which training draws each of `entries`."""
    procedural = _match_set(entries, PROCEDURAL)
    if options.procedural_share and not procedural.any():
        raise InputError(
            "data.procedural_share needs procedural façades: add `procedural` to prepare's sources"
        )
    weights = {LABELMEFACADE: options.street_weight} | {x: options.get_set_weight(x) for x in WEIGHTED_SETS}
    # A long photo holds more crops than a square one.
    extent = np.sqrt([max(entry.height, entry.width) / min(entry.height, entry.width) for entry in entries])
    real = _normalize(extent * _match_facades(entries))
    for set_name, weight in weights.items():
        real += weight * _normalize(extent * _match_eligible(entries, set_name, options))
    fraction = options.procedural_share if real.any() else 1
    probabilities = (1 - fraction) * _normalize(real) + fraction * _normalize(extent * procedural)
    if not probabilities.any():
        set_names = ", ".join(sorted({_get_set_name(entry) for entry in entries}))
        raise InputError(
            f"the data holds only street photos ({set_names}), and data.street_weight, data.<set>_weight "
            "or data.min_building excludes them all"
        )
    return probabilities


def compute_donor_weights(entries: Sequence[Entry]) -> np.ndarray:
    """Returns (N,) sampling weights of the photos with traced trees: real photos, if there are any."""
    vegetation = np.array([entry.vegetation * _has_traced_trees(entry) for entry in entries])
    weights = np.sqrt(vegetation) * (vegetation >= _MIN_DONOR_VEGETATION)
    if not weights.any():
        raise InputError("data.paste_trees needs photos with labelled vegetation, and the data has none")
    real = weights * ~_match_set(entries, PROCEDURAL)
    return real if real.any() else weights


def select_validation_photos(entries: Sequence[Entry], options: Options) -> np.ndarray:
    """Returns the indices of the façades, and of the street sets that dominate the stage's data."""
    selected = _match_facades(entries)
    if options.street_weight >= 1 or options.objects:
        selected |= _match_eligible(entries, LABELMEFACADE, options)
    for set_name in WEIGHTED_SETS:
        if options.objects and options.get_set_weight(set_name):
            selected |= _match_eligible(entries, set_name, options)
    return np.flatnonzero(next(x for x in (selected, _match_set(entries, PROCEDURAL), ~selected) if x.any()))


def is_facade(origin: str) -> bool:
    """Returns whether a photo of this origin is a real façade: from CMP, ECP, eTRIMS or the user."""
    return origin.partition("/")[0] not in (LABELMEFACADE, PROCEDURAL, *WEIGHTED_SETS)


def _get_set_name(entry: Entry) -> str:
    return entry.origin.partition("/")[0]


def _lacks_source_labels(entry: Entry) -> bool:
    return entry.origin.endswith(f"/{MODEL_LABELLED}")


def _has_traced_trees(entry: Entry) -> bool:
    return entry.origin not in ("cmp", "ecp") and not _lacks_source_labels(entry)


def _match_set(entries: Sequence[Entry], set_name: str) -> np.ndarray:
    return np.array([_get_set_name(entry) == set_name for entry in entries])


def _match_facades(entries: Sequence[Entry]) -> np.ndarray:
    return np.array([is_facade(entry.origin) for entry in entries])


def _match_eligible(entries: Sequence[Entry], set_name: str, options: Options) -> np.ndarray:
    return _match_set(entries, set_name) & [
        entry.building >= options.min_building and (options.model_labelled or not _lacks_source_labels(entry))
        for entry in entries
    ]


def _normalize(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum() or 1)
