"""One stage with its config, and its training state."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from threegan_jax.batch import Batch
from threegan_jax.inference.chain import run_chain
from threegan_jax.inference.snapshot import Model
from threegan_jax.networks.vgg import VggWeights, vgg_features
from threegan_jax.ops import backend
from threegan_jax.scene import Scene
from threegan_jax.stages import build_stage
from threegan_jax.stages.stage import Stage, Variables


@struct.dataclass
class NetworkState:
    """The generator or the critic."""

    variables: Variables
    optimizer: optax.OptState


class TrainState(struct.PyTreeNode):
    """Everything that a step changes. It is float32, and the same on every device."""

    step: Array
    key: Array  # raw key data; each example's key is derived from it, the step and the row
    generator: NetworkState
    critic: NetworkState | None
    average: Any  # of the generator's "params"

    @property
    def averaged(self) -> Variables:
        """The generator as it is validated and exported."""
        return {**self.generator.variables, "params": self.average}


@struct.dataclass
class Frozen:
    """Networks that the step reads. They are arguments, so that they are not compiled into it."""

    vgg: VggWeights | None = None
    earlier: Model | None = None


@dataclass(frozen=True)
class Task:
    """The static arguments of a step."""

    name: str
    config: ConfigDict  # a `stage_config`
    stage: Stage
    dtype: DTypeLike

    @property
    def losses(self) -> dict[str, ConfigDict]:
        """The losses that are computed: those with a weight, and those with `log`."""
        return _select_computed(self.config.losses)

    @property
    def critic_losses(self) -> dict[str, ConfigDict]:
        """Empty if there is no critic to train."""
        is_trained = self.stage.critic and any(loss.weight for loss in self.config.critic_losses.values())
        return _select_computed(self.config.critic_losses) if is_trained else {}

    def make_inputs(self, frozen: Frozen, batch: Batch, keys: Array | None) -> Scene:
        def run_earlier_stages(scene: Scene) -> Scene:
            return run_chain(frozen.earlier, scene, self.dtype)

        return self.stage.make_inputs(batch, keys, None if frozen.earlier is None else run_earlier_stages)

    def compute_features(self, frozen: Frozen, image: Array) -> dict[str, Array]:
        if frozen.vgg is None:
            return {}
        dtype = jnp.bfloat16 if self.config.vgg_bfloat16 else self.dtype
        return vgg_features(frozen.vgg, image, normalise=self.config.vgg_normalise, dtype=dtype)


def make_task(name: str, config: ConfigDict, dtype: DTypeLike = jnp.float32) -> Task:
    """Builds the stage that a config describes.

    Args:
        name: the stage's name in the chain, such as "texture".
        config: a `stage_config`.
        dtype: the type that its networks compute in.

    Returns:
        The static first argument of `initial_state` and `train_step`.
    """
    return Task(name, config, build_stage(config.model.to_dict(), dtype), dtype)


def make_optimizer(config: ConfigDict) -> optax.GradientTransformation:
    """Returns the transformation that an `optimizer_config` describes, without its schedule."""
    clipping = optax.clip_by_global_norm(config.clip) if config.clip else optax.identity()
    return optax.chain(clipping, config.function(config.rate, **config.options.to_dict()))


def initial_state(
    task: Task, frozen: Frozen, batch: Batch, seed: int, start: Variables | None = None
) -> TrainState:
    """Initialises the networks and the optimisers.

    Args:
        task: from `make_task`.
        frozen: the networks that are read but not trained.
        batch: any batch of the training shape, (B, H, W, ...).
        seed: of the initial weights and of every later random key.
        start: the generator's variables, in place of random or pretrained ones.

    Returns:
        The state at step 0.
    """
    key = jax.random.fold_in(jax.random.key(seed), zlib.crc32(task.name.encode()))
    # This program runs once, so optimising it costs more than it saves.
    options = {"xla_backend_optimization_level": 0} if backend.is_cpu() else backend.get_compiler_options()
    generator, critic = jax.jit(partial(_initialize_variables, task), compiler_options=options)(
        key, frozen, batch
    )
    if start is not None:
        generator = start
    elif task.stage.pretrain:
        generator = task.stage.pretrain(generator)
    return backend.jit(partial(_make_state, task))(key, generator, critic)


def compute_state_shapes(task: Task, frozen: Frozen, batch: Batch) -> TrainState:
    """Returns the shapes of `initial_state`, without computing it."""

    def initialize(key: Array, frozen: Frozen, batch: Batch) -> TrainState:
        return _make_state(task, key, *_initialize_variables(task, key, frozen, batch))

    return jax.eval_shape(initialize, jax.random.key(0), frozen, batch)


def _make_state(task: Task, key: Array, generator: Variables, critic: Variables | None) -> TrainState:
    return TrainState(
        step=jnp.zeros((), jnp.int32),
        key=jax.random.key_data(key),
        generator=_make_network_state(generator, task.config.optimizer),
        critic=None if critic is None else _make_network_state(critic, task.config.critic_optimizer),
        average=generator["params"],
    )


def _initialize_variables(
    task: Task, key: Array, frozen: Frozen, batch: Batch
) -> tuple[Variables, Variables | None]:
    # The default PRNG is unrolled for every array, which is slow to compile.
    seeds = jax.random.bits(key, (2, 4))
    generator_key, critic_key = (jax.random.wrap_key_data(seed, impl="unsafe_rbg") for seed in seeds)
    scene, generator = task.stage.generator.init_with_output(
        generator_key, task.make_inputs(frozen, batch, None)
    )
    if task.stage.critic is None or not task.critic_losses:
        return dict(generator), None
    comparison = task.stage.make_targets(scene, batch)
    critic = task.stage.critic.init(
        critic_key, comparison.truth, comparison.condition, task.compute_features(frozen, comparison.truth)
    )
    return dict(generator), dict(critic)


def _make_network_state(variables: Variables, optimizer: ConfigDict) -> NetworkState:
    return NetworkState(variables, make_optimizer(optimizer).init(variables["params"]))


def _select_computed(losses: Mapping[str, ConfigDict]) -> dict[str, ConfigDict]:
    return {name: loss for name, loss in losses.items() if loss.weight or loss.log}
