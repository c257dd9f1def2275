"""The pure training and validation steps. Each runs on one device's rows, under the axis `BATCH_AXIS`.

A device differentiates its own part of the global loss, and the parts' gradients are summed. That is correct
under `pmap` and under `shard_map(check_vma=False)`, for any number of devices and any padding.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from clu.metrics import Average
from jax import Array, lax
from ml_collections import ConfigDict

from threegan_jax.batch import Batch
from threegan_jax.inference.chain import use_matmul_precision
from threegan_jax.losses.inputs import Term
from threegan_jax.ops import backend
from threegan_jax.stages.application import apply_generator, apply_generator_in_training
from threegan_jax.stages.stage import BATCH_AXIS, Variables
from threegan_jax.training.metric_buffer import Metrics
from threegan_jax.training.objective import compute_loss_terms, compute_loss_weights
from threegan_jax.training.task import Frozen, NetworkState, Task, TrainState, make_optimizer

type ByNetwork = dict[str, Any]  # keyed by "generator" and, if there is one, "critic"

AVERAGE_WARMUP = 10  # early in training, the moving average spans the last tenth of the steps taken
_GENERATOR_KEY_OFFSET = 2**16  # folded into an example's key, above the small numbers that stages fold in


def train_step(
    task: Task, state: TrainState, frozen: Frozen, batch: Batch, progress: Array
) -> tuple[TrainState, Metrics]:
    """Updates the generator and the critic once.

    Args:
        task: from `make_task`.
        state: the replicated training state.
        frozen: the networks that are read but not trained.
        batch: this device's rows, (B, H, W, ...). Global rows from `task.config.batch` on are padding.
        progress: the used fraction of the budget, a scalar in [0, 1].

    Returns:
        The next state, and the losses and norms over the global batch.
    """
    with use_matmul_precision(task.dtype):
        grads, collections, metrics = compute_gradients(task, state, frozen, batch, progress)
        optimizers = {"generator": task.config.optimizer, "critic": task.config.critic_optimizer}
        networks = {}
        for name, network in _get_networks(state).items():
            networks[name] = _apply_gradients(
                network, optimizers[name], grads[name], collections[name], progress
            )
            for quantity, tree in (("gradient", grads[name]), ("weights", networks[name].variables)):
                metrics[f"norm/{name}_{quantity}"] = Average(total=optax.tree.norm(tree), count=jnp.ones(()))
    step = state.step + 1
    decay = jnp.minimum(task.config.average, step / (step + AVERAGE_WARMUP - 1))
    average = optax.incremental_update(networks["generator"].variables["params"], state.average, 1 - decay)
    return state.replace(step=step, average=average, **networks), metrics


def compute_gradients(
    task: Task, state: TrainState, frozen: Frozen, batch: Batch, progress: Array
) -> tuple[ByNetwork, ByNetwork, Metrics]:
    """Returns the global batch's gradients, the updated collections other than "params", and the losses."""
    rows = _get_global_rows(batch)
    step_key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
    networks = _get_networks(state)
    params = {name: network.variables["params"] for name, network in networks.items()}

    def run_forward_pass(params: ByNetwork, batch: Batch, rows: Array) -> tuple[Metrics, ByNetwork]:
        variables = {name: {**networks[name].variables, "params": params[name]} for name in networks}
        keys = jax.vmap(lambda row: jax.random.split(jax.random.fold_in(step_key, row)))(rows)
        row_weights = (rows < task.config.batch).astype(jnp.float32)
        scene, generator_collections = apply_generator_in_training(
            task.stage,
            variables["generator"],
            task.make_inputs(frozen, batch, keys[:, 0]),
            row_weights,
            progress,
            jax.vmap(jax.random.fold_in, (0, None))(keys[:, 0], _GENERATOR_KEY_OFFSET),
        )
        terms, critic_collections = compute_loss_terms(
            task,
            frozen,
            variables.get("critic"),
            scene,
            batch,
            step=state.step,
            progress=progress,
            keys=keys[:, 1],
            training=True,
        )
        collections = {"generator": generator_collections, "critic": critic_collections}
        return _sum_terms(terms, row_weights), collections

    def compute_loss(
        params: ByNetwork, batch: Batch, rows: Array, totals: Metrics | None
    ) -> tuple[Array, Any]:
        sums, collections = run_forward_pass(params, batch, rows)
        counts = lax.psum({name: x.count for name, x in (totals or sums).items()}, BATCH_AXIS)
        weighted_losses = [
            weight * sums[name].total / jnp.where(counts[name] > 0, counts[name], 1)
            for name, weight in compute_loss_weights(task, progress).items()
        ]
        return jnp.stack(weighted_losses).sum(), (sums, collections)

    grad_fn = jax.grad(compute_loss, has_aux=True)
    if task.config.accumulate == 1:
        grads, (sums, collections) = grad_fn(params, batch, rows, None)
    else:
        passes = jax.tree.map(lambda x: x.reshape(task.config.accumulate, -1, *x.shape[1:]), (batch, rows))
        # Only the counts are used. They depend on no parameter, so the compiler removes the networks here.
        totals = _sum_over_passes(lax.map(lambda part: run_forward_pass(params, *part)[0], passes))

        def accumulate_pass(grads: ByNetwork, part: tuple[Batch, Array]) -> tuple[ByNetwork, Any]:
            pass_grads, outputs = grad_fn(params, *part, totals)
            return jax.tree.map(jnp.add, grads, pass_grads), outputs

        # On the CPU, a convolution's gradient is about 50 times slower inside a loop.
        zeros = jax.tree.map(jnp.zeros_like, params)
        grads, (sums, collections) = lax.scan(accumulate_pass, zeros, passes, unroll=backend.is_cpu())
        sums, collections = _sum_over_passes(sums), jax.tree.map(lambda x: x[0], collections)
    grads, sums = lax.psum((grads, sums), BATCH_AXIS)
    return grads, collections, sums


def validation_step(
    task: Task, state: TrainState, frozen: Frozen, batch: Batch, row_weights: Array
) -> tuple[Metrics, Array]:
    """Runs the averaged generator.

    Args:
        task, state, frozen, batch: as in `train_step`.
        row_weights: (B,), 0 on padding and 1 elsewhere.

    Returns:
        The metrics, and (global rows, 3, H, W, 3) uint8 images: the input, the output and the photo.
    """
    with use_matmul_precision(task.dtype):
        scene = apply_generator(task.stage, state.averaged, task.make_inputs(frozen, batch, None))
        terms, _ = compute_loss_terms(
            task,
            frozen,
            None if state.critic is None else state.critic.variables,
            scene,
            batch,
            step=state.step,
            progress=jnp.ones(()),  # constant, so that losses which use it are comparable between validations
            keys=jax.vmap(jax.random.key)(_get_global_rows(batch)),
            training=False,
        )
        terms = task.stage.compute_metrics(scene, batch) | terms
    images = jnp.stack([batch.image * (1 - batch.hole), task.stage.visualize(scene), batch.image], 1)
    images = jnp.round(jnp.clip(images, 0, 1) * 255).astype(jnp.uint8)
    return lax.psum(_sum_terms(terms, row_weights), BATCH_AXIS), lax.all_gather(
        images, BATCH_AXIS, tiled=True
    )


def _get_networks(state: TrainState) -> dict[str, NetworkState]:
    return {"generator": state.generator} | ({} if state.critic is None else {"critic": state.critic})


def _get_global_rows(batch: Batch) -> Array:
    return lax.axis_index(BATCH_AXIS) * len(batch.image) + jnp.arange(len(batch.image))


def _sum_terms(terms: dict[str, Term], row_weights: Array) -> Metrics:
    sums = {}
    for name, term in terms.items():
        weight = lax.stop_gradient(term.weight).astype(jnp.float32) * row_weights
        value = jnp.where(weight == 0, 0, term.value.astype(jnp.float32))
        sums[name] = Average(total=(value * weight).sum(), count=weight.sum())
    return sums


def _sum_over_passes(stacked: Metrics) -> Metrics:
    return jax.tree.map(lambda x: x.sum(0), stacked)


def _apply_gradients(
    network: NetworkState, config: ConfigDict, grads: Any, collections: Variables, progress: Array
) -> NetworkState:
    params = network.variables["params"]
    updates, optimizer = make_optimizer(config).update(grads, network.optimizer, params)
    if config.schedule is not None:
        scale = config.schedule(progress)
        updates = jax.tree.map(lambda update: scale * update, updates)
    return NetworkState(
        {**network.variables, **collections, "params": optax.apply_updates(params, updates)}, optimizer
    )
