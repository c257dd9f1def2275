"""Undo and redo for the edits of one photo."""

import dataclasses
from collections import deque
from compression import zstd
from typing import Any, NamedTuple

import numpy as np

from threegan_jax.jobs.edits import Edits

MAX_UNDO_STEPS = 200


class _CompressedPlane(NamedTuple):
    content: bytes
    dtype: np.dtype
    shape: tuple[int, ...]


type _Snapshot = dict[str, Any]


class History:
    """Earlier and later revisions of an `Edits`. Planes are compressed, so a step takes kilobytes."""

    def __init__(self) -> None:
        self._undo_stack: deque[_Snapshot] = deque(maxlen=MAX_UNDO_STEPS)
        self._redo_stack: deque[_Snapshot] = deque()

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def copy(self) -> History:
        """Returns an independent history with the same steps."""
        history = History()
        history._undo_stack, history._redo_stack = self._undo_stack.copy(), self._redo_stack.copy()
        return history

    def record_step(self, previous: Edits) -> None:
        """Makes `previous` the result of the next `undo`, and discards the steps that could be redone."""
        self._undo_stack.append(_compress_edits(previous))
        self._redo_stack.clear()

    def undo(self, current: Edits) -> Edits:
        """Returns the revision before `current`, or `current` if there is none."""
        return _move_step(self._undo_stack, self._redo_stack, current)

    def redo(self, current: Edits) -> Edits:
        """Returns the revision after `current`, or `current` if there is none."""
        return _move_step(self._redo_stack, self._undo_stack, current)


def _move_step(source: deque[_Snapshot], target: deque[_Snapshot], current: Edits) -> Edits:
    if not source:
        return current
    target.append(_compress_edits(current))
    return Edits(**{name: _decompress_value(value) for name, value in source.pop().items()})


def _compress_edits(edits: Edits) -> _Snapshot:
    return {field.name: _compress_value(getattr(edits, field.name)) for field in dataclasses.fields(edits)}


def _compress_value(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return _CompressedPlane(zstd.compress(value.tobytes(), level=1), value.dtype, value.shape)


def _decompress_value(value: Any) -> Any:
    if not isinstance(value, _CompressedPlane):
        return value
    return np.frombuffer(bytearray(zstd.decompress(value.content)), value.dtype).reshape(value.shape)
