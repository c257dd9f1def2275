"""A config as JSON values, as `run.json` records it, and the values that such a description stands for."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import pkgutil
import re
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from threegan_jax.datasets.options import Options
from threegan_jax.errors import InputError
from threegan_jax.plugins.code_digest import compute_code_digest
from threegan_jax.training.config import run_config, stage_config

LIBRARY_PACKAGES = ("threegan_jax", "optax")  # their functions are identified by name alone
LOSS_GROUPS = ("losses", "critic_losses")
_CODE_DIGEST = re.compile(r" code:[0-9a-f]{8}")


def describe_config(config: ConfigDict) -> dict[str, Any]:
    """Returns a run's config as JSON values, which differ when its meaning does, with every default."""
    return add_defaults(describe_value(config))


def add_defaults(description: dict[str, Any]) -> dict[str, Any]:
    """Adds the fields that `description` lacks. A field's default is the behaviour from before it existed."""
    stage_defaults = describe_value(stage_config({}))
    data_defaults = describe_value(dataclasses.asdict(Options()))
    stages = {}
    for name, fields in description["stages"].items():
        stage = stages[name] = stage_defaults | fields
        stage["data"] = data_defaults | stage["data"]
        for group in LOSS_GROUPS:
            stage[group] = {
                key: {"log": False} | x if isinstance(x, dict) else x for key, x in stage[group].items()
            }
    return describe_value(run_config()) | description | {"stages": stages}


def describe_value(value: Any) -> Any:
    """Returns `value` as JSON values. A function becomes its name, with digests if it is a user's."""
    if isinstance(value, ConfigDict | Mapping):
        return {str(name): describe_value(x) for name, x in value.items()}
    if isinstance(value, tuple | list):
        return [describe_value(x) for x in value]
    if isinstance(value, functools.partial):
        return (
            f"{describe_value(value.func)}(*{describe_value(value.args)}, **{describe_value(value.keywords)})"
        )
    if inspect.isfunction(value):
        return _describe_function(value)
    if isinstance(value, bool | int | float | str | None):
        return value
    if hasattr(value, "shape") and hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    name = getattr(value, "__qualname__", type(value).__qualname__)
    is_callable_object = callable(value) and not isinstance(value, type)  # such as a jitted function
    return f"{name} code:{compute_code_digest(value)}" if is_callable_object else name


def is_same_value(recorded: Any, current: Any) -> bool:
    """Compares two described values. Records of release 0.1 have no "code:" digests, so none is compared."""
    if _CODE_DIGEST.search(str(recorded)):
        return bool(recorded == current)
    return bool(recorded == current) or repr(recorded) == _CODE_DIGEST.sub("", repr(current))


def restore_value(name: str, description: Any) -> Any:
    """Returns the value of the preset field `name` from its description. It imports only LIBRARY_PACKAGES."""
    if isinstance(description, dict):
        return ConfigDict({key: restore_value(key, x) for key, x in description.items()})
    if isinstance(description, list):
        return tuple(restore_value(name, x) for x in description)
    if name not in ("function", "schedule") or description is None:
        return description
    if description.partition(".")[0] in LIBRARY_PACKAGES:
        with contextlib.suppress(ImportError, AttributeError, ValueError):
            if describe_value(function := pkgutil.resolve_name(description)) == description:
                return function
    raise InputError(f"the run was started with the function {description}, which this release does not have")


def _describe_function(function: Any) -> str:
    """Returns "<name> with <closure's numbers> #<digest of its text> code:<digest of all that it uses>"."""
    text = f"{function.__module__}.{function.__qualname__}"
    closure = inspect.getclosurevars(function).nonlocals
    if numbers := {name: x for name, x in closure.items() if isinstance(x, int | float)}:
        text += f" with {numbers}"
    if function.__module__.partition(".")[0] not in LIBRARY_PACKAGES:
        with contextlib.suppress(OSError):  # defined at a prompt
            text += f" #{hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:8]}"
        text += f" code:{compute_code_digest(function)}"
    return text
