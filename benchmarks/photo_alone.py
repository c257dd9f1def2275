"""The quality and speed of the detected masks: the second table of docs/occluders.md.

python benchmarks/photo_alone.py DATA [--only cuts,treeless,artdeco,walls,large] [--images DIR] [--no-fill]
"""

import argparse
import itertools
import resource
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from segmenter_iou import compute_pooled_ratio, count_overlap, list_items, make_parser, subsample

from threegan_jax import classes, find_objects, inpaint, load_model
from threegan_jax.datasets import procedural
from threegan_jax.datasets.samples import Sample
from threegan_jax.image_files.labels import read_labels
from threegan_jax.image_files.photos import read_photo
from threegan_jax.inference.geometry import dilate_square

# Façades of the test split that show a real tree, bush or climber; pot plants do not count. Model-labelled.
WITH_TREES = {
    *(f"cmp_b{n:04}" for n in (29, 44, 46, 72, 182, 283, 334, 362, 373, 374)),
    *(f"cmp_x{n:04}" for n in (14, 44, 56, 62, 93, 95, 159, 169, 170, 172, 174, 184, 189, 203, 214)),
}
MIN_CUT_LENGTH = 0.08  # as a fraction of the short side


def load_samples(options: argparse.Namespace, set_name: str) -> Iterator[Sample]:
    items = list_items([options.data[0] / set_name], options.split)[set_name]
    return (item.load() for item in subsample(items, options.photos))


def has_straight_cut(mask: np.ndarray, vegetation: np.ndarray) -> bool:
    """Returns whether the outline of `mask` has a long, straight segment with `vegetation` on both sides."""
    cut = dilate_square(mask, 1) & dilate_square(~mask, 1) & ~dilate_square(~vegetation, 3)
    length = round(MIN_CUT_LENGTH * min(mask.shape))
    lines = cv2.HoughLinesP(
        cut.view(np.uint8), 1, np.pi / 180, length // 2, minLineLength=length, maxLineGap=1
    )
    return len(lines) > 0


def measure_cuts(options: argparse.Namespace) -> None:
    samples = (
        x for x in load_samples(options, "labelmefacade") if (x.labels == classes.VEGETATION).mean() > 0.1
    )
    cuts = []
    for sample in itertools.islice(samples, 30):
        detection = find_objects(sample.image, model=options.model)
        references = detection.labels, sample.labels
        cuts.append([has_straight_cut(detection.mask, labels == classes.VEGETATION) for labels in references])
        save_images(options, f"cuts/{sample.name}", sample.image, detection.mask)
    predicted, labelled = np.sum(cuts, 0)
    print(f"of {len(cuts)} masks, {predicted} cut predicted and {labelled} cut labelled vegetation straight")


def measure_treeless(options: argparse.Namespace) -> None:
    """No pixel changes outside the mask, so its area bounds the change."""
    fractions, confidences = [], []
    for sample in itertools.chain(load_samples(options, "cmp"), load_samples(options, "ecp")):
        if sample.name not in WITH_TREES:
            detection = find_objects(sample.image, model=options.model)
            fractions.append(detection.mask.mean())
            confidences.append(detection.confidence)
            if detection.mask.any():
                save_images(options, f"treeless/{sample.name}", sample.image, detection.mask)
    print(
        f"masked on {len(fractions)} treeless façades: mean {np.mean(fractions):.2%}, "
        f"maximum {max(fractions):.2%}, {fractions.count(0)} unchanged; "
        f"median confidence {np.median(confidences):.2f}"
    )


def find_green(image: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(image.astype(int), -1, 0)
    return (green - blue > 25) & (green - red > 5)


def measure_artdeco(options: argparse.Namespace) -> None:
    unmasked, remaining, windows = [], [], []
    for path in subsample(sorted(options.data[0].glob("artdeco/images/*.png")), options.photos):
        image = read_photo(path).rgb
        detection, green = find_objects(image, model=options.model), find_green(image)
        unmasked.append([(green & ~detection.mask).sum(), green.sum()])
        if options.no_fill:
            save_images(options, f"artdeco/{path.stem}", image, detection.mask)
            continue
        result = inpaint(image, model=options.model, detection=detection)
        remaining.append([find_green(result.image).sum(), green.sum()])
        target = read_labels(path.parent.parent / f"labels/{path.stem}.txt", "artdeco", image.shape[:2])
        valid = result.mask & (target != classes.UNLABELLED)
        windows.append(count_overlap(result.labels == classes.WINDOW, target == classes.WINDOW, valid))
        save_images(options, f"artdeco/{path.stem}", image, result.mask, result.image)
    print(f"foliage outside the mask, {len(unmasked)} Art Deco photos: {compute_pooled_ratio(unmasked):.1%}")
    if windows:
        print(f"foliage left in the results: {compute_pooled_ratio(remaining):.1%}")
        print(f"window IoU inside the masks: {compute_pooled_ratio(windows):.3f}")


def measure_walls(options: argparse.Namespace) -> None:
    """These cut-outs have no labels: inspect `--images` to count those that lose their trees."""
    for path in sorted(options.data[0].glob("city/walls/*.png")):
        detection = find_objects(path, model=options.model, wall=True)
        print(f"{path.stem}: {detection.mask.mean():.1%} masked, confidence {detection.confidence:.2f}")
        filled = (
            []
            if options.no_fill
            else [inpaint(path, model=options.model, wall=True, detection=detection).image]
        )
        save_images(options, f"walls/{path.stem}", read_photo(path).rgb, detection.mask, *filled)


def measure_large(options: argparse.Namespace) -> None:
    """The peak memory is that of the whole process, so run this alone."""
    small = procedural.make_occluded_facade(0, 600, 800).photo
    find_objects(small, model=options.model)  # compiles
    for width, height in (4000, 3000), (6000, 4000):
        image = cv2.resize(small, (width, height))
        start, cpu_start = time.perf_counter(), time.process_time()
        find_objects(image, model=options.model)
        print(
            f"mask of {width * height / 1e6:.0f} megapixels: {time.perf_counter() - start:.2f} s, "
            f"{time.process_time() - cpu_start:.2f} s of CPU, "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
        )


def save_images(
    options: argparse.Namespace, name: str, image: np.ndarray, mask: np.ndarray, *results: np.ndarray
) -> None:
    if options.images:
        path = options.images / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        overlay = np.where(mask[..., None], image // 2 + np.uint8([127, 0, 127]), image)
        Image.fromarray(np.hstack([image, overlay, *results])).save(path, compress_level=1)


def main() -> None:
    measures = measure_cuts, measure_treeless, measure_artdeco, measure_walls, measure_large
    by_name = {measure.__name__.removeprefix("measure_"): measure for measure in measures}
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="cuts,treeless,artdeco,walls")
    parser.add_argument("--images", type=Path, help="a directory for the masks and results")
    parser.add_argument("--no-fill", action="store_true", help="measure the masks alone")
    options = parser.parse_args()
    options.model = load_model(options.model)
    for name in options.only.split(","):
        by_name[name](options)


if __name__ == "__main__":
    main()
