"""A stage's budget in steps or minutes, and the clock that counts its training time."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from ml_collections import ConfigDict


class Position(NamedTuple):
    """How long a stage has trained."""

    step: int
    seconds: float


@dataclass(frozen=True)
class Budget:
    steps: int
    seconds: float  # if nonzero, it is the budget, and `steps` is ignored
    validation_count: int  # validations after step 0, evenly spaced

    @classmethod
    def from_config(cls, config: ConfigDict) -> Self:
        return cls(config.steps, 60 * config.minutes, config.validations)

    def compute_progress(self, position: Position, scale: int = 1) -> float:
        """Returns the fraction of the budget that is used at `position`, in [0, 1], times `scale`."""
        used, total = (position.seconds, self.seconds) if self.seconds else (position.step, self.steps)
        return scale if used >= total else used * scale / total

    def is_exhausted(self, position: Position) -> bool:
        return self.compute_progress(position) == 1

    def is_validation_due(self, previous: Position, current: Position) -> bool:
        """Returns whether a validation point lies in (`previous`, `current`], or the budget is exhausted."""
        before, after = (int(self.compute_progress(x, self.validation_count)) for x in (previous, current))
        return after > before or self.is_exhausted(current)


class Stopwatch:
    def __init__(self, seconds: float) -> None:
        self._accumulated_seconds = seconds
        self._start_time: float | None = None

    @property
    def seconds(self) -> float:
        running_seconds = 0 if self._start_time is None else time.monotonic() - self._start_time
        return self._accumulated_seconds + running_seconds

    @contextlib.contextmanager
    def measure(self) -> Iterator[None]:
        """Adds the duration of the block to `seconds`."""
        self._start_time = time.monotonic()
        try:
            yield
        finally:
            self._accumulated_seconds, self._start_time = self.seconds, None
