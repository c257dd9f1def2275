"""`metrics.jsonl`, sample grids and TensorBoard events."""

import json

import pytest
from etils import epath
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from training_tools import (
    read_validations,
)

from threegan_jax.training.logs import StageLog, read_metrics


def test_metrics_and_sample_grids_reach_tensorboard(two_stage_run):
    (path,) = (two_stage_run / "edges").glob("events.out.tfevents.*")
    content, values = path.read_bytes(), {}
    while content:  # length, its checksum, the event, its checksum
        end = 12 + int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12:end]), content[end + 4 :]
        values |= {(value.tag, event.step): value for value in event.summary.value}
    assert values["validation/error", 8].simple_value == pytest.approx(
        read_validations(two_stage_run / "edges")[8]["error"]
    )
    assert values["train/pictures_per_second", 12].simple_value > 0
    assert values["samples", 12].image.width == 7 * 32
    assert Image.open(two_stage_run / "edges/samples/0000012.png").size == (7 * 32, 3 * 32)


def test_bucket_log_uploads_each_record_once_and_survives_a_kill(local_bucket):
    directory = epath.Path("gs://bucket/run/edges")
    log = StageLog(directory)
    log.open(0)
    local_bucket.written_paths.clear()
    for step in range(1, 10):
        log.write_scalars("train", step, 0.0, {"error": 1 / step})
        if step % 2 == 0:
            log.flush()
    assert len(set(local_bucket.written_paths)) == len(local_bucket.written_paths) == 8
    assert [x["step"] for x in read_metrics(directory)] == list(range(1, 9))

    resumed = StageLog(directory)  # from a checkpoint at step 6
    resumed.open(7)
    resumed.write_scalars("train", 7, 0.0, {"error": 0.5})
    resumed.close()
    lines = (local_bucket.root / "bucket/run/edges/metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["error"] for line in lines] == [1 / step for step in range(1, 7)] + [0.5]
    assert len(read_metrics(directory)) == 7
