"""Fills a benchmark with PatchMatch (patch size 3), a baseline that needs no weights.

pip install pypatchmatch
python benchmarks/classical.py BENCHMARK runs/patchmatch
threegan evaluate BENCHMARK --results runs/patchmatch:none -o runs/evaluation
"""

import argparse
import time
from pathlib import Path

from patchmatch import patch_match

from threegan_jax.evaluation import open_benchmark
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.image_files.png import encode_png_array


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    benchmark = open_benchmark(args.benchmark)
    seconds = 0.0
    for stem in benchmark.stems:
        for case in benchmark.read_cases(stem):
            start = time.process_time()
            filled = patch_match.inpaint(case.erase_hole().image, case.mask, patch_size=3)
            seconds += time.process_time() - start
            write_atomically(args.output / case.relative_path, encode_png_array(filled))
    print(f"{seconds / benchmark.mask_fractions.size:.2f} CPU seconds an image")


if __name__ == "__main__":
    main()
