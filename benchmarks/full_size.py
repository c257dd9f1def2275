"""Compares the full-size render with a resized fill, on CMP photos at their own size.

python benchmarks/full_size.py DATA [--sheet crops.png]
"""

import itertools

import cv2
import numpy as np
from occluded_photos import (
    CROP,
    Case,
    compute_crop_lpips,
    fill_case,
    find_crop,
    format_mean,
    iterate_cases,
    make_parser,
)
from PIL import Image

from threegan_jax.evaluation.metrics import psnr


def compute_gradient_ratio(case: Case, result: np.ndarray) -> float:
    """Returns the mean gradient magnitude of `result` in the hole, divided by the truth's."""

    def compute_gradient(image: np.ndarray) -> float:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        steps = np.hypot(np.diff(grey, axis=0)[:, :-1], np.diff(grey, axis=1)[:-1])
        return steps[case.hole[:-1, :-1] & case.hole[1:, :-1] & case.hole[:-1, 1:]].mean()

    return compute_gradient(result) / compute_gradient(case.truth)


def main() -> None:
    options = make_parser(__doc__)
    options.add_argument("--sheet", help="write crops at 100%%: input, resized, rendered, truth")
    args = options.parse_args()
    scores, rows = [], []
    for case in itertools.islice(iterate_cases(args.data, "cmp", args.split), args.photos):
        results = [fill_case(case, args.model, render=render) for render in (False, True)]
        ratios, psnrs = zip(
            *((compute_gradient_ratio(case, x), psnr(x, case.truth)) for x in results), strict=True
        )
        scores.append([ratios, psnrs, compute_crop_lpips(case, results)])
        images = [case.truth * ~case.hole[..., None], *results, case.truth]
        rows.append(np.hstack([image[find_crop(case.hole)] for image in images]))
    ratios, psnrs, distances = np.moveaxis(scores, 0, -1)
    print(f"{len(scores)} photos\n| fill | gradient | within 0.75–1.3 | PSNR | LPIPS |")
    for name, ratio, peak, distance in zip(("resized", "rendered"), ratios, psnrs, distances, strict=True):
        within = np.sum((ratio >= 0.75) & (ratio <= 1.3))
        print(f"| {name} | {ratio.mean():.2f} | {within} | {peak.mean():.2f} | {distance.mean():.4f} |")
    change = distances[1] - distances[0]
    print(f"LPIPS {format_mean(change, 4)}, better on {np.sum(change < 0)}")
    if args.sheet:
        Image.fromarray(np.vstack([row for row in rows if row.shape[1] == 4 * CROP])).save(args.sheet)


if __name__ == "__main__":
    main()
