"""Compares a step's gradients and losses on all devices with one device's, on the same global batch.

    JAX_NUM_CPU_DEVICES=8 python tests/support/device_agreement.py --config smoke

It takes `train`'s overrides, and runs on several processes as `train` does. It prints one JSON line for each
stage and mode, with each difference as a fraction of the norm, and fails if one is over 1e-5.
"""

import argparse
import json
import sys

import jax
import numpy as np
import optax

from threegan_jax.datasets import open_source
from threegan_jax.datasets.options import Options
from threegan_jax.networks.vgg import load_vgg
from threegan_jax.training.cluster import is_first_process, join_cluster
from threegan_jax.training.config_check import list_trained_stages
from threegan_jax.training.config_file import load_config
from threegan_jax.training.devices import PARALLEL, Devices
from threegan_jax.training.metric_buffer import average_metrics
from threegan_jax.training.step import compute_gradients
from threegan_jax.training.task import Frozen, initial_state, make_task

TOLERANCE = 1e-5


def perturb_state(state):
    """Heads that start at zero would leave most gradients zero."""
    random = np.random.default_rng(0)

    def perturb(path, x):
        is_parameter = "'params'" in jax.tree_util.keystr(path)
        return x + random.normal(0, 0.02, x.shape).astype(x.dtype) if is_parameter else x

    return jax.tree.map_with_path(perturb, jax.device_get(state))


def compute_results(task, devices, state, frozen, source):
    rows = devices.rows(task.config.batch, task.config.accumulate)
    batch = next(source.batches(task.name, Options(**task.config.data), 0, rows))
    step = devices.compile(lambda state, frozen, batch: compute_gradients(task, state, frozen, batch, 0.45))
    result = step(devices.replicate(state), devices.replicate(frozen), devices.split(batch))
    grads, collections, losses = devices.fetch(result)
    actual = {f"{network} gradient": x for network, x in grads.items()}
    actual |= {f"{network} collections": x for network, x in collections.items() if x}
    return actual | average_metrics([losses])


def compute_relative_error(actual, expected):
    return float(optax.tree.norm(jax.tree.map(np.subtract, actual, expected)) / optax.tree.norm(expected))


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", required=True)
    parser.add_argument("--modes", default="shard_map,pmap", help="MODE:N accumulates over N passes")
    args, overrides = parser.parse_known_args()
    join_cluster()
    config = load_config(args.config, overrides)
    source = open_source("procedural", None, 0)
    all_agree = True
    for name in list_trained_stages(config):
        stage = config.stages[name]
        task, frozen = make_task(name, stage), Frozen(load_vgg(stage.vgg) if stage.vgg else None)
        state = perturb_state(initial_state(task, frozen, source.validation(Options(**stage.data), 1), 0))
        stage.accumulate = 1
        expected = compute_results(task, Devices(jax.local_devices()[:1]), state, frozen, source)
        for mode in args.modes.split(","):
            parallel, _, passes = mode.partition(":")
            stage.accumulate = int(passes or 1)
            actual = compute_results(task, PARALLEL[parallel](), state, frozen, source)
            differences = {
                quantity: compute_relative_error(actual[quantity], expected[quantity])
                for quantity in expected
            }
            all_agree &= all(x <= TOLERANCE for x in differences.values())
            setting = {"devices": jax.device_count(), "processes": jax.process_count(), "batch": stage.batch}
            if is_first_process():
                print(
                    json.dumps({"stage": name, "mode": mode, **setting, "differences": differences}),
                    flush=True,
                )
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
