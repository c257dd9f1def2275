"""Loads a preset or a user's config file, and applies `--config.any.field=VALUE` to it."""

import ast
import importlib
import pkgutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from threegan_jax import configs
from threegan_jax.errors import InputError, get_choice
from threegan_jax.plugins.loading import run_file

PREFIX = "--config."
OPEN_GROUPS = ("model", "data", "options")  # they hold only what differs from a default, so fields may be new


def list_presets() -> list[str]:
    """Returns the names that `load_config` accepts besides files."""
    names = [module.name for module in pkgutil.iter_modules(configs.__path__)]
    return [
        name for name in names if hasattr(importlib.import_module(f"{configs.__name__}.{name}"), "get_config")
    ]


def load_config(name: str, overrides: Iterable[str] = ()) -> ConfigDict:
    """Evaluates a config.

    Args:
        name: a preset, or a Python file with a `get_config()`. The file may import the modules beside it.
        overrides: arguments of the form `--config.FIELD=VALUE`.

    Returns:
        A new config for `train`.
    """
    if name.endswith(".py"):
        if not Path(name).is_file():
            raise InputError(f"the config file {name} does not exist")
        namespace = run_file(name)
    else:
        get_choice("preset", name, dict.fromkeys(list_presets()))
        namespace = vars(importlib.import_module(f"{configs.__name__}.{name}"))
    config = namespace["get_config"]() if "get_config" in namespace else None
    if not isinstance(config, ConfigDict):
        raise InputError(f"{name} must define get_config(), which returns a ConfigDict")
    return apply_overrides(config, overrides)


def apply_overrides(config: ConfigDict, overrides: Iterable[str]) -> ConfigDict:
    """Modifies `config` by each `--config.FIELD=VALUE` in `overrides`, and returns it."""
    for override in overrides:
        path, equals, text = override.removeprefix(PREFIX).partition("=")
        if not override.startswith(PREFIX) or not equals:
            raise InputError(f"unknown argument {override!r}; an override is written {PREFIX}FIELD=VALUE")
        _set_field(config, "config", path.split("."), text)
    return config


def _set_field(group: ConfigDict, group_path: str, path: list[str], text: str) -> None:
    name, *rest = path
    if name == "*":
        for key in group:
            _set_field(group, group_path, [key, *rest], text)
    elif rest:
        inner = get_choice(f"field of {group_path}", name, group)
        if not isinstance(inner, ConfigDict):
            raise InputError(f"{group_path}.{name} is a value, and has no field {rest[0]!r}")
        _set_field(inner, f"{group_path}.{name}", rest, text)
    else:
        is_open = group_path.rpartition(".")[2] in OPEN_GROUPS
        old = group.get(name) if is_open else get_choice(f"field of {group_path}", name, group)
        with group.ignore_type():
            group[name] = _parse_value(text, old, f"{group_path}.{name}")
        if name == "steps" and "minutes" in group and group.steps:
            group.minutes = 0.0  # a budget in minutes would take precedence


def _parse_value(text: str, old: Any, field: str) -> Any:
    """Returns `text` as a value of the same type as `old`."""
    if isinstance(old, str):
        return text
    if isinstance(old, ConfigDict):
        raise InputError(f"{field} is a group; set one of its fields: {', '.join(old)}")
    try:
        new = ast.literal_eval({"true": "True", "false": "False", "none": "None"}.get(text.lower(), text))
    except ValueError, SyntaxError:
        new = text
    if isinstance(old, float) and type(new) is int:
        return float(new)
    if isinstance(old, tuple | list) and isinstance(new, tuple | list):
        return tuple(new)
    if old is None or type(new) is type(old) or (callable(old) and new is None):
        return new
    if callable(old):
        raise InputError(f"{field} is a function; change it in a config file")
    if type(old) is int and type(new) is float and field.split(".")[-2] in OPEN_GROUPS:
        return new
    raise InputError(f"{field} takes a value of type {type(old).__name__}, such as {old!r}, not {text!r}")
