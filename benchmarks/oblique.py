"""Measures what matching in the wall's plane gains on street photos, and costs on rectified ones.

python benchmarks/oblique.py DATA [--source etrims] [--masks 4]
"""

import itertools

import numpy as np
from occluded_photos import PHOTOS, compute_crop_lpips, fill_case, format_mean, iterate_cases, make_parser

from threegan_jax.evaluation.metrics import psnr


def main() -> None:
    options = make_parser(__doc__)
    options.add_argument("--source", choices=PHOTOS, default="etrims")
    options.add_argument("--masks", type=int, default=4, help="for each photo")
    args = options.parse_args()
    changes, rectified, count = [], 0, 0
    by_photo = itertools.groupby(
        iterate_cases(args.data, args.source, args.split, args.masks), lambda case: case.name
    )
    for _, group in itertools.islice(by_photo, args.photos):
        photo_changes = []
        for case in group:
            results = [fill_case(case, args.model, rectify=rectify) for rectify in (False, True)]
            differ = not np.array_equal(*results)
            scores = [
                [psnr(x, case.truth) for x in results],
                compute_crop_lpips(case, results) if differ else [0, 0],
            ]
            photo_changes.append(np.diff(scores)[:, 0])
            rectified, count = rectified + differ, count + 1
        changes.append(np.mean(photo_changes, 0))
    psnrs, distances = np.transpose(changes)
    print(f"{len(changes)} photos, {count} cases, {rectified} rectified")
    print(f"PSNR {format_mean(psnrs, 2)}, LPIPS {format_mean(distances, 4)}")


if __name__ == "__main__":
    main()
