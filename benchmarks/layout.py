"""Adds and removes a window through `layout`, on CMP photos, and measures whether the fill follows.

python benchmarks/layout.py DATA [--sheet edits.png]

A box hides one window. To remove it, the layout marks wall. To add one, it draws a window half a
window's width aside, where no repeat of the wall has one; the half that lies on true wall is scored.
"""

import itertools

import cv2
import numpy as np
from occluded_photos import iterate_photos, make_parser
from PIL import Image

from threegan_jax import classes, inpaint
from threegan_jax.inference.geometry import find_mask_box


def find_central_window(labels: np.ndarray) -> np.ndarray | None:
    count, ids, stats, centres = cv2.connectedComponentsWithStats((labels == classes.WINDOW).view(np.uint8))
    sides = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]] / min(labels.shape)
    candidates = [i for i in range(1, count) if sides[i].min() > 0.04 and sides[i].max() < 0.25]
    if len(candidates) < 4:
        return None
    return ids == min(candidates, key=lambda i: np.linalg.norm(centres[i] - np.array(labels.shape[::-1]) / 2))


def compute_window_score(
    image: np.ndarray, region: np.ndarray, truth: np.ndarray, labels: np.ndarray
) -> float:
    """Scores the colors of `region` from those of the photo's wall (0) to those of its windows (1)."""

    def compute_bins(pixels: np.ndarray) -> np.ndarray:
        return (pixels // 32).astype(int) @ [64, 8, 1]

    wall, window = (compute_bins(truth[labels == kind]) for kind in (classes.WALL, classes.WINDOW))
    in_wall, in_window = (np.bincount(x, minlength=512) / len(x) + 1e-5 for x in (wall, window))
    probability = in_window / (in_wall + in_window)
    low, high = probability[wall].mean(), probability[window].mean()
    return (probability[compute_bins(image[region])].mean() - low) / (high - low)


def main() -> None:
    options = make_parser(__doc__)
    options.add_argument("--sheet", help="write crops: photo, no layout, window removed, window added")
    args = options.parse_args()
    photos = (
        (truth, ids, find_central_window(ids))
        for _, truth, ids in iterate_photos(args.data, "cmp", args.split)
    )
    scores, rows = [], []
    for truth, labels, window in itertools.islice((x for x in photos if x[2] is not None), args.photos):
        box = find_mask_box(window)
        hole = np.zeros_like(window)
        hole[box.expand(box.shape[1] * 3 // 4).clip(hole.shape).slices] = True
        blank = np.where(
            hole & np.isin(labels, [classes.WINDOW, classes.RAILING]), classes.WALL, labels
        ).astype(np.uint8)
        aside = np.roll(window, box.shape[1] // 2, 1) & hole
        drawn = np.where(aside, classes.WINDOW, blank).astype(np.uint8)
        plain, removed, added = (
            inpaint(truth, hole, labels, layout=x, model=args.model).image for x in (None, blank, drawn)
        )
        pairs = (plain, window), (removed, window), (plain, aside & ~window), (added, aside & ~window)
        scores.append([compute_window_score(image, region, truth, labels) for image, region in pairs])
        crop = find_mask_box(hole).expand(box.shape[1]).clip(hole.shape)
        rows.append(
            np.hstack([cv2.resize(x[crop.slices], (256, 256)) for x in (truth, plain, removed, added)])
        )
    print(f"{len(scores)} photos\n| edit | no layout | with it | on the right side of 0.5 |")
    kept, removed, bare, added = np.transpose(scores)
    print(f"| remove | {kept.mean():.2f} | {removed.mean():.2f} | {np.sum(removed < 0.5)} |")
    print(f"| add | {bare.mean():.2f} | {added.mean():.2f} | {np.sum(added > 0.5)} |")
    if args.sheet:
        Image.fromarray(np.vstack(rows)).save(args.sheet)


if __name__ == "__main__":
    main()
