"""Keeps a started run on the values of its preset, when a later release changes that preset.

A run records the preset that its config is based on. On a resume, a three-way merge reverts each field that
differs between the recorded and the current preset, unless the user's config sets that field itself.
"""

import copy
import json
import logging
from importlib import resources
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from threegan_jax.training.config_description import add_defaults, describe_config, restore_value
from threegan_jax.training.config_file import list_presets, load_config

logger = logging.getLogger(__name__)

# The presets of release 0.1, whose run records do not include their preset.
FIRST_RELEASE_PRESETS = resources.files(__package__) / "first_release_presets.json"
_BUDGET_FIELDS = ("steps", "minutes")
_UNSET = object()


def find_base_preset(config: ConfigDict) -> dict[str, Any]:
    """Returns the "name" and the described "config" of the preset that differs least from `config`."""
    fields = flatten_dict(describe_config(config))
    presets = {name: describe_config(load_config(name)) for name in list_presets()}

    def count_differences(name: str) -> int:
        preset_fields = flatten_dict(presets[name])
        return sum(fields.get(x, _UNSET) != preset_fields.get(x, _UNSET) for x in fields | preset_fields)

    name = min(presets, key=count_differences)
    return {"name": name, "config": presets[name]}


def revert_preset_changes(config: ConfigDict, record: dict[str, Any]) -> tuple[ConfigDict, dict[str, Any]]:
    """Undoes the changes that were made to a run's preset after the run started.

    Args:
        config: the config as it evaluates now, before overrides. It is not modified.
        record: the run's `run.json`.

    Returns:
        The config to resume with, and the original preset to record, as `find_base_preset` returns it.
    """
    preset = record.get("preset") or _find_first_release_preset(config)
    if preset["name"] not in list_presets():
        return config, preset
    reverted = copy.deepcopy(config)
    old_preset, new_preset = add_defaults(preset["config"]), describe_config(load_config(preset["name"]))
    paths = _revert_fields(
        reverted, describe_config(config), add_defaults(record["config"]), old_preset, new_preset
    )
    if paths:
        logger.info("the preset %s has changed; this run keeps its own %s", preset["name"], ", ".join(paths))
    return reverted, preset


def _find_first_release_preset(config: ConfigDict) -> dict[str, Any]:
    preset = find_base_preset(config)
    return preset | {
        "config": json.loads(FIRST_RELEASE_PRESETS.read_text()).get(preset["name"], preset["config"])
    }


def _revert_fields(
    group: ConfigDict,
    current: dict[str, Any],
    recorded: dict[str, Any],
    old: dict[str, Any],
    new: dict[str, Any],
) -> list[str]:
    """Modifies `group`, whose description is `current`, and returns the paths of the reverted fields."""
    paths = []
    for name in sorted(old | new):
        values = [x.get(name, _UNSET) for x in (current, recorded, old, new)]
        if all(isinstance(x, dict) for x in values) and name in group:
            paths += [f"{name}.{path}" for path in _revert_fields(group[name], *values)]
            continue
        # The budget is one value: setting `steps` also clears `minutes`.
        names = _BUDGET_FIELDS if name in _BUDGET_FIELDS and "minutes" in old else (name,)
        current_value, recorded_value, old_value, new_value = (
            [x.get(key, _UNSET) for key in names] for x in (current, recorded, old, new)
        )
        if current_value == new_value and current_value not in (old_value, recorded_value):
            if name in group:
                del group[name]
            if name in old:
                group[name] = restore_value(name, old[name])
            paths.append(name)
    return paths
