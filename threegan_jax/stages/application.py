"""Applies a stage's modules, with random keys that do not depend on how the batch is sharded.

A module draws one array for its whole batch from one key, so an example's dropout mask would depend on the
examples that share its device. A module that uses a key is therefore mapped over the examples, each with a
key of its own. Other modules see the device's whole batch.
"""

from collections.abc import Callable
from typing import Any

import flax
import jax
import jax.numpy as jnp
from jax import Array

from threegan_jax.errors import InputError
from threegan_jax.losses.inputs import Verdict
from threegan_jax.scene import Scene
from threegan_jax.stages.stage import Stage, Variables

# The axis over a device's examples, in a module that uses random keys.
EXAMPLE_AXIS = "example"
_STATE_COLLECTIONS = flax.core.DenyList("params")
# Flax takes the key of any other stream from "params". Outside training, `has_rng("dropout")` is false.
_INFERENCE_STREAMS = ("params", "noise")
_TRAINING_STREAMS = (*_INFERENCE_STREAMS, "dropout")


def apply_generator(stage: Stage, variables: Variables, scene: Scene) -> Scene:
    """Runs the generator as in validation and inference, where every example has the same fixed key.

    Args:
        stage: from `build_stage`.
        variables: the generator's collections.
        scene: arrays of shape (B, H, W, C).

    Returns:
        The scene with the generator's output added.
    """

    def apply(rngs: Any, scene: Scene) -> Any:
        return stage.generator.apply(variables, scene, rngs=rngs, mutable=[])

    return _apply_with_keys(stage, apply, None, scene)[0]


def apply_generator_in_training(
    stage: Stage, variables: Variables, scene: Scene, weights: Array, progress: Array, keys: Array
) -> tuple[Scene, Variables]:
    """Returns the output scene and the updated collections. `weights` and `keys` have shape (B,)."""

    def apply(rngs: Any, scene: Scene, weights: Array) -> Any:
        return stage.generator.apply(
            variables, scene, weights, progress, rngs=rngs, mutable=_STATE_COLLECTIONS
        )

    return _apply_with_keys(stage, apply, keys, scene, weights)


def apply_critic(
    stage: Stage, variables: Variables, image: Array, condition: Any, features: Any, keys: Array | None
) -> tuple[Verdict, Variables]:
    """Returns the verdict and the updated collections. `keys` is (B,) in training, and None otherwise."""

    def apply(rngs: Any, *arguments: Any) -> Any:
        mutable: Any = [] if keys is None else _STATE_COLLECTIONS
        return stage.critic.apply(variables, *arguments, rngs=rngs, mutable=mutable)  # type: ignore[union-attr]

    return _apply_with_keys(stage, apply, keys, image, condition, features)


def _apply_with_keys(
    stage: Stage, apply: Callable[..., Any], keys: Array | None, *arguments: Any
) -> tuple[Any, Variables]:
    if not stage.may_use_rngs:
        output, collections = apply(None, *arguments)
        return output, dict(collections)
    streams = _INFERENCE_STREAMS if keys is None else _TRAINING_STREAMS
    axes = jax.tree.map(lambda x: 0 if jnp.ndim(x) else None, arguments)

    def apply_to_example(stream_keys: dict[str, Array], example: Any) -> Any:
        batch = jax.tree.map(lambda x, whole: x[None] if jnp.ndim(whole) else x, example, arguments)
        return apply(stream_keys, *batch)

    def apply_to_batch(stream_keys: dict[str, Array]) -> Any:
        """Binds EXAMPLE_AXIS with size 1, for a module that sums over it."""
        return jax.vmap(lambda: apply(stream_keys, *arguments), (), None, EXAMPLE_AXIS, axis_size=1)()

    fixed_keys = {stream: jax.random.key(index) for index, stream in enumerate(streams)}
    if not _uses_keys(apply_to_batch, fixed_keys):
        output, collections = apply_to_batch(fixed_keys)
        return output, dict(collections)
    if keys is None:
        rngs, key_axis = fixed_keys, None
    else:
        fold_in = jax.vmap(jax.random.fold_in, (0, None))
        rngs, key_axis = {stream: fold_in(keys, index) for index, stream in enumerate(streams)}, 0
    try:
        mapped = jax.vmap(apply_to_example, (key_axis, axes), (0, None), EXAMPLE_AXIS)
        output, collections = mapped(rngs, arguments)
    except ValueError as error:
        if "out_axes" not in str(error):
            raise
        raise InputError(
            "a module that uses random keys runs on one example at a time, so its batch statistics need "
            'axis_name=("batch", "example")'
        ) from error
    return jax.tree.map(lambda x: x[:, 0] if x.ndim > 1 else x[0], output), dict(collections)


def _uses_keys(apply: Callable[[Any], Any], rngs: dict[str, Array]) -> bool:
    """Returns whether any operation of `apply(rngs)` reads a key."""
    jaxpr = jax.make_jaxpr(apply)(rngs).jaxpr
    return any(x is key for equation in jaxpr.eqns for x in equation.invars for key in jaxpr.invars)
