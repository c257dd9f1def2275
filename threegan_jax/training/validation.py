"""Evaluates the averaged generator on fixed examples, and stores the best snapshot."""

import functools
import json
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import jax
import numpy as np
from etils import epath

from threegan_jax.batch import Batch
from threegan_jax.errors import get_choice
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.inference.snapshot import make_model, save_model
from threegan_jax.plugins.metrics import CUSTOM_METRICS, compute_custom_metrics
from threegan_jax.training.devices import Devices
from threegan_jax.training.metric_buffer import average_metrics
from threegan_jax.training.objective import LOSS
from threegan_jax.training.step import validation_step
from threegan_jax.training.task import Frozen, Task, TrainState

SAMPLE_COUNT = 8
SELECTION = "selection.json"
VERSION = 1


class Validator:
    """Holds the validation examples on the devices, in batches."""

    def __init__(self, task: Task, devices: Devices, examples: Batch) -> None:
        self._devices = devices
        self._custom_metrics = list(CUSTOM_METRICS) if task.name == "texture" else []  # they compare photos
        self.step = devices.compile(lambda state, frozen, part: validation_step(task, state, frozen, *part))
        examples = jax.device_get(examples)
        self._masks = np.asarray(examples.hole[..., 0] > 0)
        count = len(examples.image)
        batch_size = min(task.config.validation_batch or task.config.batch, count)
        rows = np.array(devices.rows(batch_size))
        self._row_counts = [min(batch_size, count - first) for first in range(0, count, batch_size)]
        self.batches = []
        for index, row_count in enumerate(self._row_counts):
            take_rows = functools.partial(np.take, indices=(index * batch_size + rows) % count, axis=0)
            self.batches.append(
                devices.split((jax.tree.map(take_rows, examples), np.float32(rows < row_count)))
            )

    def __call__(self, state: TrainState, frozen: Frozen) -> tuple[dict[str, float], np.ndarray]:
        """Returns the metrics, and (examples, 3, H, W, 3) uint8 images of evenly spaced examples."""
        results = self._devices.fetch([self.step(state, frozen, batch) for batch in self.batches])
        images = np.concatenate([x[:count] for (_, x), count in zip(results, self._row_counts, strict=True)])
        metrics = average_metrics(metrics for metrics, _ in results) | self._average_custom_metrics(images)
        return metrics, images[np.unique(np.linspace(0, len(images) - 1, SAMPLE_COUNT).astype(int))]

    def _average_custom_metrics(self, images: np.ndarray) -> dict[str, float]:
        values = defaultdict(list)
        for (_, output, photo), mask in zip(images, self._masks, strict=True) if self._custom_metrics else ():
            result = np.where(mask[..., None], output, photo)  # as `inpaint` returns it
            for name, value in compute_custom_metrics(self._custom_metrics, result, photo, mask).items():
                values[name].append(value)
        return {name: fmean(x) for name, x in values.items()}


def compute_selection_cost(select: str, step: int, metrics: Mapping[str, float]) -> float:
    """Returns the value whose minimum the config field `select` asks for."""
    choices = {name.removeprefix(LOSS): x for name, x in metrics.items() if name.startswith(LOSS)}
    choices |= {**metrics, "last": -step}
    value = get_choice("metric in `select`", select.removeprefix("-"), choices)
    return -value if select.startswith("-") else value


def save_if_best(directory: epath.Path, task: Task, state: TrainState, metrics: dict[str, float]) -> None:
    """Saves a snapshot if `metrics` are the best so far. Step 0 is recorded for comparison, never selected.

    A GAN's sharper images often score worse than its initial ones, so step 0 could otherwise discard the run.
    """
    step, select = int(state.step), task.config.select
    selection = {"version": VERSION, "select": select, "step": step, "figures": metrics, "start": metrics}
    if step > 0 and (directory / SELECTION).exists():
        best = read_selection(directory)
        best_cost = compute_selection_cost(select, best["step"], best["figures"])
        if best["step"] > 0 and compute_selection_cost(select, step, metrics) >= best_cost:
            return
        selection["start"] = best["start"]
    if step > 0:
        model = make_model({task.name: task.config.model.to_dict()}, {task.name: state.averaged})
        save_model(model, directory, np.float32)
    write_atomically(directory / SELECTION, json.dumps(selection, indent=2).encode() + b"\n")


def read_selection(folder: epath.PathLike) -> dict[str, Any]:
    """Reads which validation a stage's best snapshot comes from.

    Args:
        folder: `best/<stage>` in a work directory.

    Returns:
        Its "step" and its metrics, under "figures", with those of step 0 under "start".
    """
    return json.loads((epath.Path(folder) / SELECTION).read_text())
