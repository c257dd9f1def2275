"""Measures how well the confidence predicts LPIPS, and how a fill responds to exposure and to mask edits.

python benchmarks/confidence.py BENCHMARK [BENCHMARK ...] [--photos 24] [--model SNAPSHOT]

Each photo is filled three times with one of its masks: as it is, at a third of the brightness, and with a
disc added to the boundary of the mask.
"""

import argparse
from pathlib import Path

import numpy as np
from occluded_photos import Case, compute_crop_lpips, open_model
from scipy.stats import spearmanr

from threegan_jax import inpaint
from threegan_jax.evaluation.benchmark import open_benchmark
from threegan_jax.inference.geometry import dilate_square
from threegan_jax.inference.snapshot import Model

DISC_RADIUS, DISTANT_RADIUS = 8, 48  # pixels from the centre of the disc
CHANGE_THRESHOLD = 20  # grey levels


def measure_case(image: np.ndarray, mask: np.ndarray, model: Model) -> tuple[float, ...]:
    """Returns the confidence, that of the dark photo, LPIPS per hidden pixel, and the changed fraction."""
    result = inpaint(image, mask, model=model)
    dark = inpaint(np.rint(image / 3).astype(np.uint8), mask, model=model)
    (lpips,) = compute_crop_lpips(Case("", image, mask, mask), [result.image])
    boundary = np.argwhere(dilate_square(mask, 1) & ~mask)
    distance = np.linalg.norm(np.indices(mask.shape) - boundary[len(boundary) // 2, :, None, None], axis=0)
    edited = inpaint(image, mask | (distance < DISC_RADIUS), model=model)
    changed = np.abs(edited.image.astype(int) - result.image).max(-1) > CHANGE_THRESHOLD
    distant = mask & (distance > DISTANT_RADIUS)
    changed_fraction = changed[distant].mean() if distant.any() else np.nan
    return result.confidence, dark.confidence, lpips / mask.mean(), changed_fraction


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", type=Path, nargs="+")
    parser.add_argument("--photos", type=int, help="use only this many of each benchmark")
    parser.add_argument("--model", type=open_model, default="shipped")
    args = parser.parse_args()
    rows = []
    for path in args.benchmarks:
        benchmark = open_benchmark(path, args.photos)
        for index, stem in enumerate(benchmark.stems):
            cases = benchmark.read_cases(stem)
            case = cases[index % len(cases)]
            rows.append(measure_case(case.image, case.mask, args.model))
    confidence, dark_confidence, lpips, changed = np.transpose(rows)
    shift = np.abs(confidence - dark_confidence)
    print(f"{len(rows)} fills")
    print(f"Spearman correlation with low LPIPS per hidden pixel: {-spearmanr(confidence, lpips)[0]:.2f}")
    print(f"confidence change at a third of the brightness: mean {shift.mean():.3f}, max {shift.max():.3f}")
    print(f"distant fill changed by a disc: mean {np.nanmean(changed):.1%}, max {np.nanmax(changed):.1%}")


if __name__ == "__main__":
    main()
