"""Times the command line end to end: whole processes, on procedural photos.

    python benchmarks/commands.py [--model SNAPSHOT] [--only help photo folder large]

It starts with an empty compilation cache, and needs a Unix machine with nothing else running.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from threegan_jax import inpaint, load_model
from threegan_jax.cli.heap import keep_freed_memory
from threegan_jax.datasets.procedural import make_occluded_facade
from threegan_jax.image_files.photos import read_photo

SIZES = [(256, 256), (384, 512), (600, 400), (480, 640), (333, 1000), (768, 1024), (1200, 900), (1200, 1600)]
SUFFIXES = [".jpg", ".png", ".jpg", ".tif", ".jpg", ".webp"]
DISTINCT_COUNT = 24  # every size with three suffixes; a larger directory repeats them


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float = 0  # at the peak; Linux counts at least this script's own


def measure_command(*arguments: object) -> Cost:
    start = time.perf_counter()
    command = [sys.executable, "-m", "threegan_jax", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(output)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9)


def measure_median(repeats: int, *arguments: object) -> Cost:
    costs = [vars(measure_command(*arguments)).values() for _ in range(repeats)]
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def print_row(work: str, cost: Cost) -> None:
    print(f"| {work} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} |", flush=True)


def write_case(directory: Path, name: str, photo: np.ndarray, mask: np.ndarray) -> None:
    for path, pixels in (
        (directory / "photos" / name, photo[..., ::-1]),
        (directory / "masks" / f"{Path(name).stem}.png", mask * np.uint8(255)),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, pixels)


def make_inpaint_arguments(directory: Path, name: str, model: list[str]) -> list[object]:
    return [
        "inpaint",
        directory / "photos" / name,
        "--mask",
        directory / "masks",
        "-o",
        directory / "out",
        *model,
    ]


def time_photo(directory: Path, model: list[str]) -> None:
    facade = make_occluded_facade(0, 256, 256)
    write_case(directory, "a.png", facade.photo, facade.mask)
    print_row(
        "one photo of 256×256, first run", measure_command(*make_inpaint_arguments(directory, "a.png", model))
    )
    print_row("the same, later runs", measure_median(3, *make_inpaint_arguments(directory, "a.png", model)))


def time_large(directory: Path, model: list[str], megapixels: float, suffix: str) -> None:
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    width = height * 3 // 2
    photo = cv2.resize(
        make_occluded_facade(0, 800, 1200).truth, (width, height), interpolation=cv2.INTER_CUBIC
    )
    photo = cv2.add(photo, np.random.default_rng(0).integers(0, 8, photo.shape, np.uint8))  # grain
    mask = np.zeros((height, width), bool)
    mask[height // 4 : -height // 4, width // 4 : -width // 4] = True
    write_case(directory, f"a{suffix}", photo, mask)
    measure_command(*make_inpaint_arguments(directory, f"a{suffix}", model))
    cost = measure_command(*make_inpaint_arguments(directory, f"a{suffix}", model))
    print_row(
        f"{megapixels:g} megapixels, {suffix}, a 25% hole, second run: {cost.gigabytes:.2f} GB",
        cost,
    )


def time_directory(directory: Path, model: list[str], count: int) -> None:
    """Compute time is that of the Python API alone, compiled already, on photos that are decoded already."""
    keep_freed_memory()  # as the command does
    loaded = load_model(model[1] if model else None)
    command = [
        "inpaint",
        directory / "photos",
        "--mask",
        directory / "masks",
        "-o",
        directory / "out",
        *model,
    ]
    facades = [
        make_occluded_facade(seed, *SIZES[seed % len(SIZES)]) for seed in range(min(count, DISTINCT_COUNT))
    ]
    seconds = cpu_seconds = 0.0
    for index in range(count):
        facade, name = facades[index % DISTINCT_COUNT], f"{index:04}{SUFFIXES[index % len(SUFFIXES)]}"
        write_case(directory, name, facade.photo, facade.mask)
        photo = read_photo(directory / "photos" / name).rgb
        if index < len(facades):
            inpaint(photo, facade.mask, model=loaded)
        if index == len(facades) - 1:  # fills the command's compilation cache
            measure_command(*command)
            shutil.rmtree(directory / "out")
        start, cpu_start = time.perf_counter(), time.process_time()
        inpaint(photo, facade.mask, model=loaded)
        seconds += time.perf_counter() - start
        cpu_seconds += time.process_time() - cpu_start
    print_row(f"{count} mixed photos, compute alone", Cost(seconds, cpu_seconds))
    cost = measure_command(*command)
    print_row(f"the same as a folder: {cost.seconds / seconds:.2f}× the compute time", cost)
    print_row("the same again, all up to date", measure_command(*command))


def main() -> None:
    rows = ["help", "photo", "large", "folder"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model")
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    parser.add_argument("--photos", type=int, default=200, help="in the directory")
    parser.add_argument("--megapixels", type=float, default=24, help="of the large photo")
    parser.add_argument("--suffix", default=".jpg", help="of the large photo")
    args = parser.parse_args()
    model = ["--model", args.model] if args.model else []
    print("| work | seconds | CPU seconds |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        os.environ["XDG_CACHE_HOME"] = temporary_directory
        if "help" in args.only:
            print_row("`threegan --help`", measure_median(5, "--help"))
            print_row("`threegan inpaint --help`", measure_median(5, "inpaint", "--help"))
        if "photo" in args.only:
            time_photo(Path(temporary_directory, "photo"), model)
        if "large" in args.only:
            time_large(Path(temporary_directory, "large"), model, args.megapixels, args.suffix)
        if "folder" in args.only:
            time_directory(Path(temporary_directory, "folder"), model, args.photos)


if __name__ == "__main__":
    main()
