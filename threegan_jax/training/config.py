"""The fields of a config, with their defaults. Presets and users' files build on these.

A run record that lacks a field is read with the default, so a new field must default to the old behaviour.
"""

from collections.abc import Callable
from typing import Any

import optax
from ml_collections import ConfigDict

from threegan_jax.losses.inputs import Loss


def run_config(**stages: ConfigDict) -> ConfigDict:
    """Returns a run's config. `stages` are `stage_config`s by name, in the order of training."""
    return ConfigDict(
        {
            "seed": 0,
            "order": ",".join(stages),
            "only": "",  # the stages to train, with commas, or "none"; the others are copied from `init`
            "init": "",  # snapshots or work directories to start from, with commas; or "shipped"
            "source": "auto",  # "tfds", "pack" or "procedural"
            "precision": "auto",  # "float32" or "bfloat16"; "auto" is bfloat16 on accelerators
            "parallel": "shard_map",  # or "pmap"
            "log_every": 50,  # steps
            "checkpoint_minutes": 10.0,  # each validation also ends in a checkpoint
            "turn_file": "",  # runs that name the same file compile in parallel, but train one at a time
            "profile_steps": 0,  # if set, each stage records a profiler trace of this many steps
            "stages": stages,
        }
    )


def stage_config(model: dict[str, Any], **fields: Any) -> ConfigDict:
    """Returns a stage's config, with `fields` set. `model` is the architecture `{"kind": ..., **options}`."""
    config = ConfigDict(
        {
            "model": model,
            "data": {"size": 256},  # fields of `datasets.options.Options`
            "batch": 8,  # over all devices and hosts
            "accumulate": 1,  # gradient accumulation passes over each device's rows
            "steps": 0,  # the budget is `minutes` if that is set, and `steps` otherwise
            "minutes": 0.0,
            "on_earlier": False,  # train on the frozen earlier stages' output, not on the truth
            "vgg": "",  # the repository of `LossInputs.features`
            "vgg_normalise": True,
            "vgg_bfloat16": False,  # overrides `precision`; twice as fast on a CPU with bfloat16
            "crop": 0,  # if set, losses and critic see a square of this side around a random hidden pixel
            "losses": {},
            "critic_losses": {},
            "optimizer": optimizer_config(optax.adam, 1e-4),
            "critic_optimizer": optimizer_config(optax.adam, 1e-5),
            "average": 0.999,  # decay of the averaged weights; 0 keeps the latest
            "validations": 10,  # evenly spaced over the budget, after the one at step 0
            "validation_count": 64,
            "validation_batch": 0,  # 0 is `batch`
            # The validation metric or loss whose minimum is "best". "-psnr" takes a maximum, "last" the end.
            "select": "error",
        }
    )
    config.update(fields)
    return config


def loss_config(
    function: Loss, weight: float, *, start: float = 0.0, log: bool = False, **options: Any
) -> ConfigDict:
    """Configures one loss.

    Args:
        function: called as `function(inputs, **options)`; it returns a `Term` of two (B,) arrays.
        weight: its factor in the total loss. At 0 it is not computed, unless `log` is set.
        start: the weight rises linearly from 0 between the fractions `start` and 2 × `start` of the budget.
        log: compute and log the loss even at weight 0.
        **options: passed to `function`.

    Returns:
        An entry for a stage's `losses` or `critic_losses`.
    """
    fields = {"function": function, "weight": float(weight), "start": start, "log": log, "options": options}
    return ConfigDict(fields)


def optimizer_config(
    function: Callable[..., optax.GradientTransformation],
    rate: float,
    *,
    schedule: Callable[[Any], Any] | None = None,
    clip: float = 0.0,
    **options: Any,
) -> ConfigDict:
    """Configures an optimiser.

    Args:
        function: an Optax optimiser, called as `function(rate, **options)`.
        rate: the learning rate.
        schedule: maps the used fraction of the budget to a factor on the updates.
        clip: the maximum global norm of the gradient; 0 disables clipping.
        **options: passed to `function`.

    Returns:
        A stage's `optimizer` or `critic_optimizer`.
    """
    return ConfigDict(
        {"function": function, "rate": rate, "schedule": schedule, "clip": clip, "options": options}
    )
