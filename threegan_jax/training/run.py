"""Trains a config's stages in order, or resumes them."""

import contextlib
import copy
import json
import logging
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from threegan_jax.datasets import open_source
from threegan_jax.datasets.stored import INDEX, PACK, TFDS, StoredSet
from threegan_jax.errors import InputError, RunError, get_choice
from threegan_jax.inference.chain import SEGMENTER
from threegan_jax.inference.snapshot import Model, load_model, load_stages, merge_models, save_model
from threegan_jax.networks.pretrained import check_pretrained
from threegan_jax.networks.vgg import load_vgg
from threegan_jax.stages.stage import Variables
from threegan_jax.training.budget import Budget, Position
from threegan_jax.training.checkpoints import load_checkpoint_on_all_processes
from threegan_jax.training.cluster import (
    broadcast_result,
    is_true_on_any_process,
    join_cluster,
    run_on_all_processes,
    run_on_first_process,
)
from threegan_jax.training.config_check import check_config, check_structure, list_trained_stages, split_names
from threegan_jax.training.config_file import apply_overrides
from threegan_jax.training.devices import PARALLEL, get_precisions
from threegan_jax.training.locks import lock_work_directory
from threegan_jax.training.logs import log_to_stderr, read_metrics
from threegan_jax.training.loop import Run, StageLoop
from threegan_jax.training.preset_history import find_base_preset, revert_preset_changes
from threegan_jax.training.signals import exit_on_sigterm
from threegan_jax.training.task import Frozen, Task, make_task
from threegan_jax.training.validation import compute_selection_cost, read_selection
from threegan_jax.training.workdir import Workdir

logger = logging.getLogger(__name__)


def train(
    config: ConfigDict, workdir: epath.PathLike, data: str | None = None, overrides: Sequence[str] = ()
) -> None:
    """Does what `threegan train` does. On several hosts, each calls it with the same arguments.

    Args:
        config: from `load_config` or `run_config`. It is not modified.
        workdir: the run's directory, local or in a bucket. If it has checkpoints, the run resumes.
        data: the output of `threegan prepare`, or a directory of photos. Procedural data needs none.
        overrides: arguments of the form `--config.FIELD=VALUE`.
    """
    join_cluster()
    with exit_on_sigterm(), log_to_stderr():
        _train_stages(config, Workdir(workdir), data, overrides)


def resolve_config(
    config: ConfigDict, overrides: Sequence[str], record: dict[str, Any] | None
) -> tuple[ConfigDict, dict[str, Any]]:
    """Returns the checked config to train with, and its preset. `record` is a started run's `run.json`."""
    check_structure(config)
    config, preset = revert_preset_changes(config, record) if record else (config, find_base_preset(config))
    config = apply_overrides(copy.deepcopy(config), overrides)
    check_config(config)
    return config, preset


def _train_stages(config: ConfigDict, workdir: Workdir, data: str | None, overrides: Sequence[str]) -> None:
    started_stages, record = broadcast_result(lambda: (workdir.list_started_stages(), workdir.read_record()))
    config, preset = resolve_config(config, overrides, record if started_stages else None)
    devices = get_choice("config.parallel", config.parallel, PARALLEL)()
    dtype = get_choice("config.precision", config.precision, get_precisions())
    tasks = {name: make_task(name, config.stages[name], dtype) for name in list_trained_stages(config)}
    initial_models = {
        name: x for source in split_names(config.init) for name, x in load_stages(source).items()
    }
    order = broadcast_result(
        lambda: [x for x in split_names(config.order) if x in tasks | initial_models or workdir.has_best(x)]
    )
    _check_chain(config, order)
    for name in tasks.keys() & initial_models.keys() - set(started_stages):
        _check_architecture(name, config.stages[name].model, initial_models[name])
    finished_stages = broadcast_result(
        lambda: [x for x in tasks if _is_logged_as_finished(workdir, tasks[x])]
    )
    unfinished_tasks = [task for name, task in tasks.items() if name not in finished_stages]
    run_on_all_processes(lambda: _check_pretrained(unfinished_tasks, {*started_stages, *initial_models}))

    with contextlib.ExitStack() as stack:
        run_on_first_process(workdir.create)
        run_on_first_process(lambda: stack.enter_context(lock_work_directory(workdir.path)))
        source = (
            run_on_all_processes(lambda: open_source(config.source, data, config.seed)) if tasks else None
        )
        fingerprints = _list_data_fingerprints(source.fingerprint, data) if source else []
        run_on_first_process(lambda: workdir.write_record(config, order, fingerprints, preset))
        # Once a stage has started, the copies stay as they are, even if `init` has changed.
        copied = {
            name: initial_models[name] for name in order if name in initial_models and name not in tasks
        }
        run_on_first_process(lambda: _copy_models(copied, workdir, overwrite=not started_stages))
        if source:
            run = Run(config, workdir, source, devices, threading.Event())
            for name, task in tasks.items():
                if is_true_on_any_process(run.stop_requested.is_set()):
                    raise RunError(f"stopped before the {name} stage; run again to resume")
                _train_stage(
                    run, task, initial_models[name].variables[name] if name in initial_models else None
                )


def _train_stage(run: Run, task: Task, initial_variables: Variables | None) -> None:
    workdir = run.workdir
    checkpoint = load_checkpoint_on_all_processes(workdir.get_checkpoint_directory(task.name))
    if checkpoint:
        is_exhausted = Budget.from_config(task.config).is_exhausted(
            Position(checkpoint.step, checkpoint.seconds)
        )
        # After the budget was reduced, the last checkpoint may have no validation yet.
        if is_exhausted and broadcast_result(lambda: workdir.is_validated(task.name, checkpoint.step)):
            logger.info("%s: already finished, at step %d", task.name, checkpoint.step)
            return
    logger.info("%s: %s", task.name, f"resuming from step {checkpoint.step}" if checkpoint else "starting")
    frozen = run_on_all_processes(lambda: _load_frozen(run, task))
    StageLoop(run, task, frozen, initial_variables, checkpoint).train()
    run_on_first_process(lambda: _log_selection(workdir, task.name))


def _load_frozen(run: Run, task: Task) -> Frozen:
    earlier = [
        load_model(run.workdir.get_best_directory(x)) for x in _list_earlier_stages(run.config, task.name)
    ]
    return Frozen(
        load_vgg(task.config.vgg) if task.config.vgg else None, merge_models(earlier) if earlier else None
    )


def _list_earlier_stages(config: ConfigDict, name: str) -> list[str]:
    """Returns the frozen stages on whose output the stage `name` trains."""
    order = split_names(config.order)
    earlier = order[: order.index(name)] if config.stages[name].on_earlier else []
    return [stage for stage in earlier if stage != SEGMENTER]


def _check_chain(config: ConfigDict, order: list[str]) -> None:
    if not order:
        raise InputError("there is no stage to train, and config.init has none to copy")
    for name in list_trained_stages(config):
        if missing := [stage for stage in _list_earlier_stages(config, name) if stage not in order]:
            raise InputError(
                f"{name} trains on the output of {', '.join(missing)}. Add that to config.only, name a "
                f"trained one in config.init, or set config.stages.{name}.on_earlier=false"
            )


def _check_architecture(name: str, architecture: ConfigDict, initial_model: Model) -> None:
    actual = flatten_dict(initial_model.architectures[name], sep=".")
    expected = flatten_dict(json.loads(json.dumps(architecture.to_dict())), sep=".")
    if differences := [
        f"{field} is {actual.get(field, 'unset')} there and {expected.get(field, 'unset')} here"
        for field in sorted(actual | expected)
        if actual.get(field) != expected.get(field)
    ]:
        raise InputError(f"config.init has another architecture for {name}: {'; '.join(differences)}")


def _is_logged_as_finished(workdir: Workdir, task: Task) -> bool:
    budget, records = Budget.from_config(task.config), read_metrics(workdir.get_log_directory(task.name))
    return any(budget.is_exhausted(Position(x["step"], x["seconds"])) for x in records[-1:])


def _check_pretrained(tasks: list[Task], initialized_stages: set[str]) -> None:
    """Fails before the run's first step, and not when a later stage starts, if weights cannot be loaded."""
    repositories = {task.config.vgg for task in tasks if task.config.vgg}
    repositories.update(*(x.stage.pretrained_repositories for x in tasks if x.name not in initialized_stages))
    for repository in sorted(repositories):
        check_pretrained(repository)


def _list_data_fingerprints(fingerprint: str, data: str | None) -> list[str]:
    """Returns `fingerprint`, then that of the same photos' other stored form, if `prepare` wrote both."""
    if data is None or not fingerprint.startswith((PACK, TFDS)):
        return [fingerprint]
    root = epath.Path(data)
    root = root.parent if (root / INDEX).exists() else root
    stored_sets = [StoredSet(root / kind) for kind in (PACK, TFDS) if (root / kind / INDEX).exists()]
    others = [x for x in stored_sets if x.fingerprint != fingerprint]
    if len(stored_sets) == 2 and len(others) == 1:
        pack, tfds = stored_sets
        if all(tfds.entries.get(split) == entries for split, entries in pack.entries.items()):
            return [fingerprint, others[0].fingerprint]
    return [fingerprint]


def _copy_models(models: dict[str, Model], workdir: Workdir, overwrite: bool) -> None:
    for name, model in models.items():
        if overwrite or not workdir.has_best(name):
            save_model(model, workdir.get_best_directory(name), np.float32)


def _log_selection(workdir: Workdir, name: str) -> None:
    best = read_selection(workdir.get_best_directory(name))
    select, step = best["select"], best["step"]
    is_worse = compute_selection_cost(select, step, best["figures"]) > compute_selection_cost(
        select, 0, best["start"]
    )
    logger.info("%s: kept step %d, by %s%s", name, step, select, ", though step 0 scored better" * is_worse)
