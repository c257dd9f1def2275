"""Kills a run with SIGKILL at random times, resumes it each time, and compares it with an uninterrupted run.

    python tests/support/kill_and_resume.py /tmp/kills --kills 20 --config smoke

Unrecognized arguments are passed to `threegan train`. The directory must be new.
"""

import argparse
import contextlib
import math
import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from threegan_jax.training.checkpoints import load_latest_checkpoint
from threegan_jax.training.logs import read_metrics

# How often each trigger is drawn, and the longest random delay after it, in seconds.
TRIGGERS = {"a save begins": (4, 0.1), "a save ends": (5, 0.8), "the process starts": (1, 5.0)}
STAGE_END_MESSAGE = "kept step"


def start_run(workdir, arguments):
    command = [sys.executable, "-m", "threegan_jax", "train", "--workdir", str(workdir), *arguments]
    with workdir.with_suffix(".log").open("w") as log:
        return subprocess.Popen(command, stderr=log)


def wait_for_run(process, workdir):
    if process.wait():
        sys.exit(f"the run failed:\n{workdir.with_suffix('.log').read_text()}")


def list_save_times(workdir, complete):
    for path in workdir.glob("*/checkpoints/*"):
        with contextlib.suppress(FileNotFoundError):
            if path.name.isdigit() == complete:
                yield path.stat().st_mtime_ns


def kill_run(workdir, arguments, trigger, rng):
    """Returns the phase of the kill, or None if the run ended first. A stage's end always triggers one."""
    complete, start_ns = trigger == "a save ends", time.time_ns()
    process, deadline, phase = start_run(workdir, arguments), math.inf, None
    while time.monotonic() < deadline:
        if process.poll() is not None:
            return wait_for_run(process, workdir)
        if not phase and STAGE_END_MESSAGE in workdir.with_suffix(".log").read_text():
            deadline, phase = time.monotonic() + rng.uniform(0, 0.05), "after a stage"
        elif deadline == math.inf and (
            trigger == "the process starts"
            or any(mtime > start_ns for mtime in list_save_times(workdir, complete))
        ):
            deadline = time.monotonic() + rng.uniform(0, TRIGGERS[trigger][1])
        time.sleep(0.01)
    process.kill()
    process.wait()
    if any(mtime > start_ns for mtime in list_save_times(workdir, complete=False)):
        return "inside a save"
    return phase or ("starting" if trigger == "the process starts" else "training")


def read_outcome(workdir):
    """Every array of the last checkpoints, every byte of the best snapshots, and the validation metrics."""
    actual = {str(path.relative_to(workdir)): path.read_bytes() for path in workdir.glob("best/*/*.json")}
    for directory in workdir.glob("*/checkpoints"):
        stage = directory.parent.name
        actual |= {
            f"{stage} {path}": x.tobytes() for path, x in load_latest_checkpoint(directory).arrays.items()
        }
        records = [record for record in read_metrics(directory.parent) if record["split"] == "validation"]
        actual[f"{stage} validations"] = [record | {"seconds": 0} for record in records]
    return actual  # a snapshot's model.json holds the checksums of its weights


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args, arguments = parser.parse_known_args()
    args.directory.mkdir(parents=True)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(args.directory / "cache"))
    workdir = args.directory / "uninterrupted"
    wait_for_run(start_run(workdir, arguments), workdir)
    expected = read_outcome(workdir)

    rng, kill_counts, runs = random.Random(args.seed), Counter(), 0
    while kill_counts.total() < args.kills:
        runs += 1
        workdir = args.directory / f"killed-{runs}"
        while kill_counts.total() < args.kills:
            trigger = rng.choices(list(TRIGGERS), [weight for weight, _ in TRIGGERS.values()])[0]
            if not (phase := kill_run(workdir, arguments, trigger, rng)):
                break
            kill_counts[phase] += 1
            print(f"kill {kill_counts.total()}: {phase}", file=sys.stderr)
        else:
            wait_for_run(start_run(workdir, arguments), workdir)
        actual = read_outcome(workdir)
        if differing := [name for name in expected | actual if expected.get(name) != actual.get(name)]:
            sys.exit(f"{workdir} differs from the uninterrupted run in {differing}")
    print(f"{len(expected)} arrays and files are bit-identical in {runs} run(s); kills: {dict(kill_counts)}")


if __name__ == "__main__":
    main()
