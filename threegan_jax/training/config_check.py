"""Validates a config before any work starts. Each error names the field and the valid choices."""

import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

import optax
from ml_collections import ConfigDict

from threegan_jax.datasets.options import Options
from threegan_jax.errors import InputError, get_choice
from threegan_jax.losses.pixels import masked_l1
from threegan_jax.networks.vgg import DEPTHS
from threegan_jax.stages.registry import build_stage, get_builder
from threegan_jax.training.config import loss_config, optimizer_config, run_config, stage_config

SIZE_MULTIPLE = 32  # the networks downsample by 2 five times
RUN_MINIMA = {"seed": 0, "log_every": 1, "checkpoint_minutes": 0, "profile_steps": 0}
STAGE_MINIMA = {
    "batch": 1,
    "accumulate": 1,
    "steps": 0,
    "minutes": 0,
    "average": 0,
    "validations": 1,
    "validation_count": 1,
    "validation_batch": 0,
}


def split_names(text: str) -> list[str]:
    """Returns the names in the comma-separated `text`."""
    return [name.strip() for name in text.split(",") if name.strip()]


def list_trained_stages(config: ConfigDict) -> list[str]:
    """Returns the stages of `config.order` that `config.only` selects."""
    order = split_names(config.order)
    return [name for name in order if name in (split_names(config.only) or order)]


def check_structure(config: ConfigDict) -> None:
    """Raises InputError unless `config` and its stages have the groups of fields that a run describes."""
    _check_group("config", config, run_config(), {})
    for name, stage in config.stages.items():
        _check_group(f"config.stages.{name}", stage, stage_config({}), {})


def check_config(config: ConfigDict) -> None:
    """Raises InputError for the first unknown field or invalid value of the run and its trained stages."""
    _check_group("config", config, run_config(), RUN_MINIMA)
    _check_names("stage in config.order", split_names(config.order), config.stages)
    _check_names("stage in config.only", split_names(config.only), [*split_names(config.order), "none"])
    for name in list_trained_stages(config):
        _check_stage(f"config.stages.{name}", config.stages[name])


def _check_stage(path: str, stage: ConfigDict) -> None:
    _check_group(path, stage, stage_config({}), STAGE_MINIMA)
    if not (stage.steps or stage.minutes):
        raise InputError(f"{path} has no budget: set its steps or its minutes")
    if stage.average >= 1:
        raise InputError(f"{path}.average must be < 1, got {stage.average}")
    builder = get_builder(stage.model.get("kind"))
    options = [name for name in stage.model if name != "kind"]
    _check_options(f"{path}.model", options, builder, "dtype")
    try:
        build_stage(stage.model.to_dict())
    except TypeError as error:  # an option is missing, or the builder forwards **options
        raise InputError(f"{path}.model has {', '.join(options)}, but {error}") from error
    if stage.vgg:
        get_choice(f"{path}.vgg", stage.vgg, DEPTHS)
    _check_options(f"{path}.data", stage.data, Options)
    for name, value in stage.data.items():
        kind = type(getattr(Options(), name))
        if not isinstance(value, (int, float) if kind is float else kind):
            raise InputError(f"{path}.data.{name} takes a value of type {kind.__name__}, not {value!r}")
    size = Options(**stage.data).size
    if size <= 0 or size % SIZE_MULTIPLE:
        raise InputError(f"{path}.data.size must be a multiple of {SIZE_MULTIPLE}, not {size}")
    for group in ("losses", "critic_losses"):
        for name, loss in stage[group].items():
            _check_call(f"{path}.{group}.{name}", loss, loss_config(masked_l1, 1), {"start": 0})
    for name in ("optimizer", "critic_optimizer"):
        _check_call(f"{path}.{name}", stage[name], optimizer_config(optax.adam, 1), {"clip": 0})
    if not any(loss.weight for loss in stage.losses.values()):
        raise InputError(f"{path}.losses has no loss with a weight, so there is nothing to learn from")


def _check_call(path: str, call: Any, template: ConfigDict, minima: dict[str, int]) -> None:
    """Checks a function with options. The trainer passes its first argument."""
    _check_group(path, call, template, minima)
    if not callable(call.function):
        raise InputError(f"{path}.function must be a function, not {call.function!r}")
    _check_options(f"{path}.options", call.options, call.function, *list(_get_parameters(call.function))[:1])


def _check_group(path: str, group: Any, template: ConfigDict, minima: dict[str, int]) -> None:
    if isinstance(group, ConfigDict):
        _check_names(f"field of {path}", group, template)
    if not isinstance(group, ConfigDict) or set(template) - set(group):
        raise InputError(f"{path} needs {', '.join(template)}; build it with threegan_jax.training.config")
    for name, minimum in minima.items():
        if not minimum <= group[name] < math.inf:
            raise InputError(f"{path}.{name} must be at least {minimum}, not {group[name]}")


def _check_options(path: str, options: Iterable[str], function: Callable[..., Any], *reserved: str) -> None:
    parameters = _get_parameters(function)
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        _check_names(f"field of {path}", options, [name for name in parameters if name not in reserved])


def _get_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def _check_names(parameter: str, names: Iterable[str], choices: Iterable[str]) -> None:
    for name in names:
        get_choice(parameter, name, dict.fromkeys(choices))
