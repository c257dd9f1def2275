"""Trains one stage: a flat loop around the pure step.

The host dispatches a few steps ahead of the devices and reads their results late, so they never wait for it.
Everything that depends on a host's clock or signals is reduced inside the step, so all hosts decide alike.
"""

import contextlib
import functools
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array
from ml_collections import ConfigDict
from tqdm import tqdm

from threegan_jax.batch import Batch
from threegan_jax.datasets import Source
from threegan_jax.datasets.options import Options
from threegan_jax.errors import RunError
from threegan_jax.stages.stage import BATCH_AXIS, Variables
from threegan_jax.training.background import Writer, prefetch
from threegan_jax.training.budget import Budget, Position, Stopwatch
from threegan_jax.training.checkpoints import Checkpoint, save_checkpoint
from threegan_jax.training.cluster import is_first_process, run_on_first_process
from threegan_jax.training.devices import Devices, compile_concurrently
from threegan_jax.training.locks import lock_turn_file
from threegan_jax.training.logs import StageLog
from threegan_jax.training.metric_buffer import MetricBuffer
from threegan_jax.training.objective import list_unweighted_losses
from threegan_jax.training.signals import defer_stop_signals
from threegan_jax.training.step import train_step
from threegan_jax.training.task import Frozen, Task, TrainState, compute_state_shapes, initial_state
from threegan_jax.training.validation import Validator, compute_selection_cost, save_if_best
from threegan_jax.training.workdir import Workdir

logger = logging.getLogger(__name__)

MAX_PENDING_STEPS = 3
PROFILE_WARMUP_STEPS = 5
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


@dataclass(frozen=True)
class Run:
    """The objects that the stages of a run share."""

    config: ConfigDict
    workdir: Workdir
    source: Source
    devices: Devices
    stop_requested: threading.Event


def train_step_with_host_status(
    task: Task, state: TrainState, frozen: Frozen, sharded: tuple[Batch, Array]
) -> tuple[TrainState, Any]:
    """`train_step`, with the maximum over the hosts of their (progress, seconds, stop flag), shape (1, 3)."""
    batch, host_status = sharded
    progress, seconds, should_stop = jax.lax.pmax(host_status[0], BATCH_AXIS)
    state, metrics = train_step(task, state, frozen, batch, progress)
    return state, (metrics, seconds, should_stop)


class StageLoop:
    def __init__(
        self,
        run: Run,
        task: Task,
        frozen: Frozen,
        initial_variables: Variables | None,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.run, self.task, config = run, task, task.config
        self.budget = Budget.from_config(config)
        self.step, self.seconds = (checkpoint.step, checkpoint.seconds) if checkpoint else (0, 0.0)
        self.saved_position = self.position
        self.is_stopping = False
        self.pending_results: deque[Any] = deque()
        self.metric_buffer = MetricBuffer(config.batch, self.seconds)
        self.unweighted_losses = list_unweighted_losses(task)
        self.stopwatch = Stopwatch(self.seconds)
        self.writer, self.log = Writer(), StageLog(run.workdir.get_log_directory(task.name))

        options = Options(**config.data)
        rows = run.devices.rows(config.batch, config.accumulate)
        self.batches = prefetch(
            map(run.devices.split, run.source.batches(task.name, options, self.step, rows))
        )
        examples = run.source.validation(options, config.validation_count)
        example = jax.tree.map(lambda x: np.asarray(x)[:1], examples)
        if checkpoint:
            state = checkpoint.to_state(compute_state_shapes(task, frozen, example))
        else:
            state = initial_state(task, frozen, example, run.config.seed, initial_variables)
        self.state = run.devices.replicate(state)
        self.frozen = run.devices.replicate(frozen)
        self.validator = Validator(task, run.devices, examples)
        self.step_fn = run.devices.compile(functools.partial(train_step_with_host_status, task), donate=True)

    @property
    def position(self) -> Position:
        return Position(self.step, self.seconds)

    def train(self) -> None:
        """Returns when the budget is exhausted. However it ends, the pending writes are completed first."""
        with contextlib.ExitStack() as signal_handlers:
            with contextlib.closing(self.batches), contextlib.closing(self.writer):
                self.writer.submit(self.log.open, self.step + 1 if self.step else 0)
                try:
                    self._compile()
                    if self.step == 0:
                        self._validate()
                    signal_handlers.enter_context(defer_stop_signals(self.run.stop_requested))
                    self._run_steps()
                finally:
                    self.writer.submit(self.log.close)
            run_on_first_process(self._raise_write_error)
        if self.is_stopping:
            raise RunError(f"stopped at step {self.step} of {self.task.name} and saved; run again to resume")

    def _compile(self) -> None:
        logger.info("%s: compiling the training and validation steps", self.task.name)
        start_time = time.monotonic()
        self.next_batch = next(self.batches)
        if not self.run.devices.supports_aot_compilation():
            return
        self.step_fn, self.validator.step = compile_concurrently(
            (self.step_fn, (self.state, self.frozen, (self.next_batch, self._make_host_status()))),
            (self.validator.step, (self.state, self.frozen, self.validator.batches[0])),
        )
        logger.info("%s: compiled in %.0f s", self.task.name, time.monotonic() - start_time)

    def _run_steps(self) -> None:
        self._dispatch()  # loads the executable, so it is not timed
        self._read_results(0)
        if self.run.config.profile_steps:
            self._record_profile()
        disable = None if is_first_process() else True  # None disables the bar unless stderr is a terminal
        progress = self.budget.compute_progress(self.position)
        with tqdm(
            desc=self.task.name, total=1, initial=progress, bar_format=BAR_FORMAT, disable=disable
        ) as bar:
            while True:
                self._run_until_checkpoint(bar)
                self._log_metrics()
                self.writer.wait()  # on a slow disk, unsaved states would accumulate in memory
                if self.budget.is_validation_due(self.saved_position, self.position):
                    self._validate()
                self._save_checkpoint()
                if self.is_stopping or self.budget.is_exhausted(self.position):
                    return

    def _run_until_checkpoint(self, bar: tqdm) -> None:
        with self._acquire_devices():
            while not self._is_checkpoint_due():
                self._dispatch()
                self._read_results(MAX_PENDING_STEPS)
                bar.set_postfix_str(f"step {self.step}", refresh=False)
                bar.update(self.budget.compute_progress(self.position) - bar.n)
            self._read_results(0)

    @contextlib.contextmanager
    def _acquire_devices(self) -> Iterator[None]:
        """Waits for the lock on `turn_file`, if any. Only the time inside the block counts as training."""
        with lock_turn_file(self.run.config.turn_file, self.run.stop_requested), self.stopwatch.measure():
            yield

    def _record_profile(self) -> None:
        """Runs warm-up steps, then `profile_steps` steps under the profiler. Both update the weights."""

        def run_steps(count: int) -> None:
            for _ in range(count):
                if not self._is_checkpoint_due():
                    self._dispatch()
            self._read_results(0)

        run_steps(PROFILE_WARMUP_STEPS)
        directory = self.run.workdir.get_log_directory(self.task.name)
        with jax.profiler.trace(str(directory)):
            run_steps(self.run.config.profile_steps)
        logger.info("%s: wrote a profiler trace to %s", self.task.name, directory / "plugins/profile")

    def _is_checkpoint_due(self) -> bool:
        saved, interval_seconds = self.saved_position, 60 * self.run.config.checkpoint_minutes
        is_overdue = self.step > saved.step and self.seconds - saved.seconds >= interval_seconds
        return self.is_stopping or is_overdue or self.budget.is_validation_due(saved, self.position)

    def _make_host_status(self) -> Array:
        should_stop = self.run.stop_requested.is_set() or self.writer.error is not None
        status = [self.budget.compute_progress(self.position), self.stopwatch.seconds, should_stop]
        return self.run.devices.split(np.array([status] * len(self.run.devices.local), np.float32))

    def _dispatch(self) -> None:
        self.state, result = self.step_fn(
            self.state, self.frozen, (self.next_batch, self._make_host_status())
        )
        self.next_batch = next(self.batches)
        self.pending_results.append(result)
        self.step += 1

    def _read_results(self, max_pending: int) -> None:
        """Fetches the results of all but the last `max_pending` steps."""
        while len(self.pending_results) > max_pending:
            metrics, seconds, should_stop = self.run.devices.fetch(self.pending_results.popleft())
            step = self.step - len(self.pending_results)
            self._check_finite(step, {name: x.total + x.count for name, x in metrics.items()})
            self.seconds, self.is_stopping = float(seconds), self.is_stopping or bool(should_stop)
            self.metric_buffer.append(metrics)
            if step % self.run.config.log_every == 0:
                self._log_metrics()

    def _log_metrics(self) -> None:
        if metrics := _drop_non_finite(self.metric_buffer.flush(self.stopwatch.seconds)):
            step = self.step - len(self.pending_results)
            self.writer.submit(self.log.write_scalars, "train", step, self.seconds, metrics)

    def _validate(self) -> None:
        metrics, images = self.validator(self.state, self.frozen)
        self._check_finite(self.step, metrics)
        metrics = _drop_non_finite(metrics)
        compute_selection_cost(self.task.config.select, self.step, metrics)  # rejects a wrong name at step 0
        values = ", ".join(f"{name} {x:.4g}" for name, x in metrics.items())
        logger.info("%s: step %d, %.0f s: %s", self.task.name, self.step, self.seconds, values)
        state = self.run.devices.fetch(self.state.replace(critic=None))
        best_directory = self.run.workdir.get_best_directory(self.task.name)
        self.writer.submit(save_if_best, best_directory, self.task, state, metrics)
        self.writer.submit(self.log.write_scalars, "validation", self.step, self.seconds, metrics)
        self.writer.submit(self.log.write_samples, self.step, images)

    def _save_checkpoint(self) -> None:
        self.saved_position = self.position
        if is_first_process():
            checkpoint = Checkpoint.from_state(self.run.devices.fetch(self.state), self.seconds)
            self.writer.submit(self.log.flush)  # a resume expects the log to be complete up to its checkpoint
            directory = self.run.workdir.get_checkpoint_directory(self.task.name)
            self.writer.submit(save_checkpoint, directory, checkpoint)

    def _check_finite(self, step: int, metrics: dict[str, Any]) -> None:
        names = [x for x in metrics if not math.isfinite(metrics[x]) and x not in self.unweighted_losses]
        if names:
            raise RunError(
                f"non-finite (NaN or infinite) {', '.join(names)} at step {step} of {self.task.name}. "
                "The last valid checkpoint and snapshot are kept; to continue with a lower rate or other "
                f"losses, use a new --workdir and --config.init={self.run.workdir.path}"
            )

    def _raise_write_error(self) -> None:
        if error := self.writer.error:
            raise RunError(
                f"cannot write to {self.run.workdir.path}: {error}. If the disk is full, free some space. "
                "The last valid checkpoint is kept, and the same command resumes"
            ) from error


def _drop_non_finite(metrics: dict[str, float]) -> dict[str, float]:
    """JSON has no NaN. Only a loss of weight 0 can be non-finite here."""
    return {name: x for name, x in metrics.items() if math.isfinite(x)}
