"""`inpaint` on directories: reruns, shards, reports and devices."""

import os
import re
import subprocess
import sys
import threading
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from command_tools import MASK, PHOTO, WALL, get_modification_times, read_image, read_records, write_image
from PIL import Image

from threegan_jax import classes
from threegan_jax.inference import snapshot
from threegan_jax.jobs import runner, scheduling, tasks
from threegan_jax.jobs.journal import Journal
from threegan_jax.jobs.planning import make_plan


def test_pairing_ignores_case_and_unicode_form_and_other_files(run_command, batch_command):
    write_image("in/Über dem Tor/Façade 1.5.JPG", PHOTO)
    write_image(unicodedata.normalize("NFD", "masks/über dem tor/façade 1.5.PNG"), MASK)
    for other in ("in/Thumbs.db", "in/._a.png", "in/.trash/d.png", "in/phone.DNG", "masks/a.txt"):
        Path(other).parent.mkdir(exist_ok=True)
        Path(other).write_text("stray")
    assert "phone.DNG" in run_command(batch_command)
    assert set(get_modification_times("out")) == {
        "a.png",
        "b.tif",
        "sub/c.jpg",
        "Über dem Tor/Façade 1.5.JPG",
    }
    assert [Image.open(f"out/{name}").format for name in ("a.png", "b.tif", "sub/c.jpg")] == [
        "PNG",
        "TIFF",
        "JPEG",
    ]


def test_nested_output_mask_and_step_directories_are_not_read(run_command, batch_command):
    Path("masks").rename("in/masks")
    for _ in range(2):
        run_command("inpaint in -o in/clean --mask in/masks --steps in/steps")
        assert set(get_modification_times("in/clean")) == {"a.png", "b.tif", "sub/c.jpg"}


def test_invalid_photo_is_reported_and_others_are_processed(run_command, batch_command):
    original = Path("in/a.png").read_bytes()
    Path("in/a.png").write_bytes(original[:200])
    write_image("in/unmasked.png", PHOTO)
    captured = run_command(f"{batch_command} --report report.jsonl", status=2)
    assert all(text in captured for text in ("a.png: failed", "unmasked.png: failed", "2 failed"))
    assert set(get_modification_times("out")) == {"b.tif", "sub/c.jpg"}
    assert sorted(line["status"] for line in read_records()) == ["failed", "failed", "filled", "filled"]
    Path("in/a.png").write_bytes(original)
    write_image("masks/unmasked.png", MASK)
    assert "2 up to date, 2 filled" in run_command(f"{batch_command} --report report.jsonl")
    assert [line["status"] for line in read_records()] == ["filled"] * 4


def test_unwritable_output_exits_with_1(run_command, batch_command):
    Path("out/a.png").mkdir(parents=True)
    assert "1 failed" in run_command(f"{batch_command} --overwrite", status=1)
    assert set(get_modification_times("out")) == {"b.tif", "sub/c.jpg"}


def test_rerun_processes_only_outdated_photos(run_command, batch_command):
    def list_rewritten(options="", **keywords):
        return set(re.findall(r"] (.*): filled", run_command(f"{batch_command} {options}", **keywords)))

    everything = list_rewritten()
    assert not list_rewritten("--report report.jsonl")
    assert len(read_records()) == 3
    write_image("masks/a.png", MASK[::-1, ::-1])
    assert list_rewritten() == {"a.png"}
    write_image("in/b.tif", WALL)
    Path("out/sub/c.jpg").unlink()
    assert list_rewritten() == {"b.tif", "sub/c.jpg"}
    assert list_rewritten("--dilate 2") == everything
    assert list_rewritten("--dilate 2", model="both") == everything
    assert list_rewritten("--dilate 2 --steps steps", model="both") == everything


def test_edited_labels_are_used_as_layout_and_preserved(run_command, batch_command, monkeypatch):
    run_command(f"{batch_command} --steps steps")
    layout_ids = np.where(MASK, classes.WINDOW, classes.WALL)
    write_image("steps/labels/sub/c.png", classes.PALETTE[layout_ids])
    edited = Path("steps/labels/sub/c.png").read_bytes()
    Path("steps/labels/a.png").unlink()
    Path("steps/labels/b.png").unlink()
    fill_black, layouts = tasks.inpaint, []
    monkeypatch.setattr(tasks, "inpaint", lambda *a, **k: layouts.append(k["layout"]) or fill_black(*a, **k))
    run_command(f"{batch_command} --steps steps --layout steps/labels")
    np.testing.assert_array_equal([layout for layout in layouts if layout is not None], [layout_ids])
    assert Path("steps/labels/sub/c.png").read_bytes() == edited


@pytest.mark.parametrize("first", [0, 1])
def test_shards_partition_the_photos_and_share_a_report(run_command, batch_command, first):
    for count, index in zip((2, 3) if first == 0 else (1, 3), (first, first + 1), strict=True):
        assert "up to date" not in run_command(f"{batch_command} --shard {index}/2 --report report.jsonl")
        assert len(get_modification_times("out")) == len(read_records()) == count


def test_journal_keeps_concurrent_records_after_a_truncated_line(tmp_path):
    path = tmp_path / "report.jsonl"
    path.write_text('{"version": 1, "photo": "old"}\n{"version": 1, "pho')

    def append_records(index):
        for number in range(10):
            Journal(path).append([{"photo": f"{index}-{number}"}] * 2)
            Journal(path).compact()

    threads = [threading.Thread(target=append_records, args=(index,)) for index in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({line["photo"] for line in read_records(path)}) == len(read_records(path)) == 31


@pytest.mark.parametrize(("pixel_limit", "expected_concurrency"), [(3 * MASK.size, 3), (MASK.size - 1, 1)])
def test_concurrency_respects_the_pixel_limit(batch_command, monkeypatch, pixel_limit, expected_concurrency):
    monkeypatch.setattr(scheduling, "PIXELS_PER_DEVICE", pixel_limit)
    barrier, running, concurrency = threading.Barrier(expected_concurrency), set(), []

    def task(job, devices):
        running.add(job.name)
        barrier.wait(timeout=60)
        threading.Event().wait(0.05)
        concurrency.append(len(running))
        running.remove(job.name)
        return {"output": b""}, {"status": "done", "notes": []}

    runner.run_plan(make_plan(Path("in"), Path("out")), task, snapshot.make_prior_model(), print)
    assert max(concurrency) == expected_concurrency


DEVICE_LOGGING_SCRIPT = """
import sys
from threegan_jax import cli
from threegan_jax.inference import trace_cache
call = trace_cache.call
def log_device(*arguments):
    scene = call(*arguments)
    print(scene.image.device.id)
    return scene
trace_cache.call = log_device
sys.exit(cli.main(sys.argv[1:]))
"""


def test_directory_uses_every_device(batch_command, models):
    command = [
        sys.executable,
        "-c",
        DEVICE_LOGGING_SCRIPT,
        *batch_command.split(),
        "--model",
        models / "prior",
    ]
    process = subprocess.run(
        command,
        env=os.environ
        | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu", "THREEGAN_TRACE_CACHE": "traced"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert set(process.stdout) - {"\n"} == {"0", "1"}
    np.testing.assert_array_equal(read_image("out/a.png"), read_image("out/b.tif"))
