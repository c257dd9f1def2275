"""Evaluates the generator's and the critic's losses on one generator pass."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from ml_collections import ConfigDict

from threegan_jax.batch import Batch
from threegan_jax.errors import InputError
from threegan_jax.losses.inputs import Comparison, LossInputs, Term, Verdict
from threegan_jax.scene import Scene
from threegan_jax.stages.application import apply_critic
from threegan_jax.stages.stage import Variables
from threegan_jax.training.task import Frozen, Task

LOSS, CRITIC_LOSS = "loss/", "critic_loss/"  # the prefixes of the losses' names among the metrics
_CRITIC_KEY_OFFSET = 2**16  # folded into an example's key, above the small numbers that losses fold in


class CachedPasses[T]:
    """`function(image)`, traced at most once for each of a comparison's `raw`, `composite` and `truth`."""

    def __init__(self, function: Callable[[Array], T], comparison: Comparison) -> None:
        self._function, self._comparison = function, comparison

    @cached_property
    def raw(self) -> T:
        return self._function(self._comparison.raw)

    @cached_property
    def composite(self) -> T:
        return self._function(self._comparison.composite)

    @cached_property
    def truth(self) -> T:
        return self._function(self._comparison.truth)

    def __call__(self, image: Array) -> T:
        field = _find_image_field(self._comparison, image)
        return getattr(self, field) if field else self._function(image)


def compute_loss_terms(
    task: Task,
    frozen: Frozen,
    critic: Variables | None,
    scene: Scene,
    batch: Batch,
    *,
    step: Array,
    progress: Array,
    keys: Array,
    training: bool,
) -> tuple[dict[str, Term], Variables]:
    """Returns every loss by its prefixed name, and the critic's updated collections.

    The generator's losses see a constant critic, and the critic's losses see constant images, so one gradient
    of their sum trains both networks. The critic's losses are computed only if `training`.
    """
    whole = task.stage.make_targets(scene, batch)
    comparison = _crop_around_hole(whole, task.config.crop, keys) if task.config.crop else whole
    features = CachedPasses(lambda image: task.compute_features(frozen, image), comparison)
    pass_indices = itertools.count(_CRITIC_KEY_OFFSET)

    def run_critic(variables: Any, image: Array, condition: Any, layers: Any) -> tuple[Verdict, Variables]:
        if task.stage.critic is None or variables is None:
            raise InputError(
                f"a loss of the {task.name} stage calls the critic, but no critic loss trains one"
            )
        pass_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, next(pass_indices)) if training else None
        return apply_critic(task.stage, variables, image, condition, layers, pass_keys)

    def make_loss_inputs(
        part: Comparison, whole: Comparison, scene: Scene, variables: Any, get_layers: Callable[[Array], Any]
    ) -> LossInputs:
        def require_layers(image: Array) -> dict[str, Array]:
            if frozen.vgg is None:
                raise InputError(f"a loss uses VGG features, so stages.{task.name}.vgg must be set")
            return get_layers(image)

        return LossInputs(
            **vars(part),
            scene=scene,
            whole=whole,
            batch=batch,
            critic=CachedPasses(lambda x: run_critic(variables, x, part.condition, get_layers(x))[0], part),
            features=require_layers,
            step=step,
            progress=progress,
            keys=keys,
        )

    inputs = make_loss_inputs(comparison, whole, scene, stop_gradient(critic), features)
    terms = _apply_losses(LOSS, task.losses, inputs)
    if critic is None or not training:
        return terms, {}

    constant = _map_comparison(stop_gradient, comparison)
    constant_whole = constant if whole is comparison else _map_comparison(stop_gradient, whole)

    def get_constant_layers(image: Array) -> dict[str, Array]:
        field = _find_image_field(constant, image)  # None for a loss's own image, as in a gradient penalty
        return stop_gradient(features(getattr(comparison, field))) if field else features(image)

    inputs = make_loss_inputs(constant, constant_whole, stop_gradient(scene), critic, get_constant_layers)
    terms |= _apply_losses(CRITIC_LOSS, task.critic_losses, inputs)
    # The compiler keeps only the update of the collections from this pass.
    return terms, run_critic(critic, comparison.truth, comparison.condition, features(comparison.truth))[1]


def compute_loss_weights(task: Task, progress: Array) -> dict[str, Array | float]:
    """Returns the weight at `progress` of each loss that is trained on, by its prefixed name."""
    return {
        name: loss.weight * (jnp.clip(progress / loss.start - 1, 0, 1) if loss.start else 1.0)
        for name, loss in _get_prefixed_losses(task).items()
        if loss.weight
    }


def list_unweighted_losses(task: Task) -> list[str]:
    """Returns the prefixed names of the losses that are only logged."""
    return [name for name, loss in _get_prefixed_losses(task).items() if not loss.weight]


def _get_prefixed_losses(task: Task) -> dict[str, ConfigDict]:
    groups = (LOSS, task.losses), (CRITIC_LOSS, task.critic_losses)
    return {prefix + name: loss for prefix, losses in groups for name, loss in losses.items()}


def _find_image_field(comparison: Comparison, image: Array) -> str | None:
    return next((name for name in ("raw", "composite", "truth") if getattr(comparison, name) is image), None)


def _map_comparison(function: Callable[[Array], Array], comparison: Comparison) -> Comparison:
    """Maps the arrays. If `composite` is `raw`, it stays so, and the two share their passes."""
    mapped = jax.tree.map(function, comparison)
    return (
        dataclasses.replace(mapped, composite=mapped.raw)
        if comparison.composite is comparison.raw
        else mapped
    )


def _crop_around_hole(whole: Comparison, side: int, keys: Array) -> Comparison:
    """Crops each example to a square of `side` pixels around a random masked pixel."""
    height, width = whole.mask.shape[1:3]

    def sample_corner(key: Array, mask: Array) -> Array:
        center = jnp.divmod(jax.random.categorical(jax.random.fold_in(key, 1), 30 * mask.ravel()), width)
        return jnp.maximum(jnp.array([*center, 0]) - side // 2, 0)  # dynamic_slice clamps the upper bound

    def crop_example(x: Array, corner: Array) -> Array:
        return jax.lax.dynamic_slice(x, corner, (min(side, height), min(side, width), x.shape[-1]))

    corners = jax.vmap(sample_corner)(keys, whole.mask)
    return _map_comparison(lambda x: jax.vmap(crop_example)(x, corners), whole)


def _apply_losses(prefix: str, losses: Mapping[str, ConfigDict], inputs: LossInputs) -> dict[str, Term]:
    terms = {}
    for name, loss in losses.items():
        term = loss.function(inputs, **loss.options.to_dict())
        shapes = jax.tree.map(jnp.shape, tuple(term) if isinstance(term, tuple) else term)
        if shapes != (inputs.keys.shape, inputs.keys.shape):
            raise InputError(
                f"the loss {name!r} must return Term(value, weight), each of shape {inputs.keys.shape}: "
                f"one number an example. It returned {shapes}"
            )
        terms[prefix + name] = Term(*term)
    return terms
