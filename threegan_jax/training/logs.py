"""A stage's metrics and sample grids: in `metrics.jsonl`, as PNG files, and for TensorBoard."""

import contextlib
import io
import json
import logging
import math
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

import einops
import numpy as np
from etils import epath
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tqdm import tqdm

from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.storage import is_remote
from threegan_jax.training.cluster import is_first_process

VERSION = 1
METRICS = "metrics.jsonl"
METRIC_PARTS = "metric_parts"  # in a bucket: the records that are not yet merged into METRICS
REMOTE_FLUSH_SECONDS = 120


class _ProgressBarHandler(logging.Handler):
    """Writes the first process's messages to stderr, above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        if is_first_process():
            tqdm.write(self.format(record), sys.stderr)


@contextlib.contextmanager
def log_to_stderr() -> Iterator[None]:
    """Shows the messages of the logger "threegan_jax.training", at level INFO unless it has a level."""
    logger, handler = logging.getLogger(__package__), _ProgressBarHandler()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(level or logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def read_metrics(folder: epath.PathLike) -> list[dict[str, Any]]:
    """Reads a stage's log.

    Args:
        folder: the stage's directory in a work directory.

    Returns:
        The records in the order of writing, without a last line that was only partly written.
    """
    directory = epath.Path(folder)
    paths = [path for path in (directory / METRICS, *_list_metric_parts(directory)) if path.exists()]
    lines = [line for path in paths for line in path.read_text().split("\n")[:-1]]
    return [json.loads(line) for line in dict.fromkeys(lines)]  # an interrupted merge leaves duplicates


def _list_metric_parts(directory: epath.Path) -> list[epath.Path]:
    parts = directory / METRIC_PARTS
    return sorted(parts.glob("*.jsonl")) if parts.exists() else []


class StageLog:
    """Appends to local files. A bucket cannot append, so there each flush writes new objects."""

    def __init__(self, directory: epath.Path) -> None:
        self._directory = directory
        self._events_path = self._make_events_path()
        self._records, self._events = b"", b""
        self._flush_time, self._part_count = time.monotonic(), 0

    def open(self, first_step: int) -> None:
        """Discards what an earlier attempt logged from `first_step` on."""
        self._merge_records(first_step)
        self._add_event(file_version="brain.Event:2")
        self._add_event(step=first_step, session_log=SessionLog(status=SessionLog.START))
        self.flush()

    def close(self) -> None:
        self.flush()
        if self._part_count:
            self._merge_records(math.inf)

    def write_scalars(self, split: str, step: int, seconds: float, metrics: Mapping[str, float]) -> None:
        record = {"version": VERSION, "split": split, "step": step, "seconds": round(seconds, 3), **metrics}
        self._records += json.dumps(record).encode() + b"\n"
        values = [Summary.Value(tag=f"{split}/{name}", simple_value=x) for name, x in metrics.items()]
        self._add_event(step=step, summary=Summary(value=values))
        self._flush_if_due()

    def write_samples(self, step: int, images: np.ndarray) -> None:
        """Writes `images`, (examples, views, H, W, 3) uint8, as a grid with one column for each example."""
        grid = Image.fromarray(einops.rearrange(images, "n views h w c -> (views h) (n w) c"))
        png, jpeg = io.BytesIO(), io.BytesIO()
        grid.save(png, "png")
        write_atomically(self._directory / "samples" / f"{step:07}.png", png.getvalue())
        grid.save(jpeg, "jpeg")  # an event's checksum is computed in Python, so the event must be small
        image = Summary.Image(height=grid.height, width=grid.width, encoded_image_string=jpeg.getvalue())
        self._add_event(step=step, summary=Summary(value=[Summary.Value(tag="samples", image=image)]))
        self._flush_if_due()

    def flush(self) -> None:
        if not is_remote(self._directory):
            for path, content in (
                (self._directory / METRICS, self._records),
                (self._events_path, self._events),
            ):
                with path.open("ab") as file:
                    file.write(content)
        elif self._events:
            write_atomically(self._directory / METRIC_PARTS / f"{self._part_count:09}.jsonl", self._records)
            write_atomically(self._make_events_path(), self._events)
            self._part_count += 1
        self._records, self._events, self._flush_time = b"", b"", time.monotonic()

    def _flush_if_due(self) -> None:
        if not is_remote(self._directory) or time.monotonic() - self._flush_time >= REMOTE_FLUSH_SECONDS:
            self.flush()

    def _merge_records(self, end_step: float) -> None:
        """Rewrites METRICS with the records before `end_step`, and deletes the parts."""
        lines = [json.dumps(x) + "\n" for x in read_metrics(self._directory) if x["step"] < end_step]
        write_atomically(self._directory / METRICS, "".join(lines).encode())
        for path in _list_metric_parts(self._directory):
            path.unlink()

    def _make_events_path(self) -> epath.Path:
        return self._directory / f"events.out.tfevents.{time.time():.6f}"

    def _add_event(self, **fields: Any) -> None:
        record = io.BytesIO()
        RecordWriter(record).write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._events += record.getvalue()
