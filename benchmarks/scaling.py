"""Times commands and API calls, each on an input and on one ten times as large.

    python benchmarks/scaling.py BENCHMARK [--only prepare segment evaluate checkpoint api]

BENCHMARK is a directory as `threegan evaluate` takes it. Programs are compiled before the clock starts.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from commands import threegan
from etils import epath

from threegan_jax import inpaint
from threegan_jax.datasets.procedural import make_occluded_facade
from threegan_jax.training.checkpoints import Checkpoint, save_checkpoint


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def write_photos(directory: Path, count: int) -> Path:
    (directory / "photos").mkdir()
    distinct = [make_occluded_facade(seed, 480, 640).photo[..., ::-1] for seed in range(min(count, 5))]
    for index in range(count):
        cv2.imwrite(directory / "photos" / f"{index}.jpg", np.roll(distinct[index % 5], index, 1))
    return directory / "photos"


def time_prepare(directory: Path, count: int) -> float:
    return threegan("prepare", write_photos(directory, count), "-o", directory / "out").seconds


def time_segment(directory: Path, count: int) -> float:
    return threegan("segment", write_photos(directory, count), "-o", directory / "out").seconds


def time_checkpoint(directory: Path, megabytes: int) -> float:
    arrays = {str(i): np.random.default_rng(i).random(megabytes * 1000, np.float32) for i in range(250)}
    return measure_seconds(lambda: save_checkpoint(epath.Path(directory), Checkpoint(1, 1.0, arrays)))


def time_api(directory: Path, kilopixels: int) -> float:
    side = round((1000 * kilopixels) ** 0.5)
    photo = cv2.resize(make_occluded_facade(1, 512, 512).photo, (side, side), interpolation=cv2.INTER_CUBIC)
    return measure_seconds(lambda: inpaint(photo))


def main() -> None:
    def time_evaluate(directory: Path, count: int) -> float:
        return threegan("evaluate", args.benchmark, "--limit", count, "-o", directory).seconds

    rows = {
        "prepare": (time_prepare, 40, "photos of 640×480"),
        "segment": (time_segment, 4, "photos of 640×480"),
        "evaluate": (time_evaluate, 2, "photos, each with 6 masks"),
        "checkpoint": (time_checkpoint, 15, "megabytes"),
        "api": (time_api, 400, "kilopixels, from the photo alone"),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark")
    parser.add_argument("--only", nargs="+", choices=rows, default=list(rows))
    args = parser.parse_args()
    print("| work | input | seconds | with ten times as many |\n| --- | --- | ---: | ---: |")
    for name in args.only:
        function, size, unit = rows[name]
        seconds = []
        for amount in size, size, 10 * size:
            with tempfile.TemporaryDirectory() as scratch:
                seconds.append(function(Path(scratch), amount))
        print(f"| {name} | {size} {unit} | {seconds[1]:.2f} | {seconds[2]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
