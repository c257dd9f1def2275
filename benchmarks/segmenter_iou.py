"""Pooled IoUs of the segmenter on each labelled set: the first table of docs/occluders.md.

python benchmarks/segmenter_iou.py DATA [DATA ...] [--model SNAPSHOT] [--sets kitti,swiss] [--photos N]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from threegan_jax import classes
from threegan_jax.datasets.preparation.discovery import Item, Labelling, find_items
from threegan_jax.datasets.samples import SPLITS, Sample
from threegan_jax.image_files.raster import resize_nearest
from threegan_jax.inference import segmentation
from threegan_jax.inference.snapshot import Model, load_model

CLASSES_BY_SET = {
    "kitti": ("vegetation", "vehicle", "person", "pole", "lawn"),
    "swiss": ("vegetation", "vehicle"),
    "camvid": ("vegetation", "vehicle", "person", "pole"),
    "labelmefacade": ("vegetation",),
    "cmp": ("window",),
}


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, nargs="+", help="the directories in which the sets are unpacked")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--model", help="a snapshot (default: the shipped one)")
    parser.add_argument("--photos", type=int, help="use at most this many of each set, evenly spaced")
    return parser


def list_items(directories: Sequence[Path], split: str) -> dict[str, list[Item]]:
    """Returns the photos of `split` by set name, sorted by stem."""
    sets: dict[str, list[Item]] = {}
    items = [item for directory in directories for item in find_items(directory, Labelling())]
    for item in sorted(items, key=lambda item: item.stem):
        if item.split == split:
            sets.setdefault(item.identity.partition("/")[0], []).append(item)
    return sets


def subsample[T](values: Sequence[T], count: int | None) -> list[T]:
    indices = np.linspace(0, len(values) - 1, min(count or len(values), len(values)))
    return [values[index] for index in indices.round().astype(int)]


def count_overlap(predicted: np.ndarray, target: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Returns the areas of the intersection and the union of two masks, within `valid`."""
    return np.array([(predicted & target & valid).sum(), ((predicted | target) & valid).sum()])


def compute_pooled_ratio(pairs: Sequence[np.ndarray]) -> float:
    numerator, denominator = np.sum(pairs, 0)
    return numerator / max(denominator, 1)


def count_class_overlaps(sample: Sample, names: Sequence[str], model: Model) -> list[np.ndarray]:
    probabilities = segmentation.predict_probabilities(sample.image, None, model)
    ids = segmentation.decode_probabilities(probabilities, sample.labels.shape)
    ids, overlaps = resize_nearest(ids, sample.labels.shape), []
    for name in names:
        if name in classes.NAMES:
            plane, index, offset = sample.labels, classes.NAMES.index(name), 0
        else:
            plane, index, offset = sample.objects, classes.OBJECT_NAMES.index(name), classes.COUNT
        overlaps.append(count_overlap(ids == offset + index, plane == index, plane != classes.UNLABELLED))
    return overlaps


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--sets", default=",".join(CLASSES_BY_SET))
    options = parser.parse_args()
    model, sets = load_model(options.model), list_items(options.data, options.split)
    for set_name in options.sets.split(","):
        if set_name not in sets:
            print(f"{set_name}: no {options.split} photos found")
            continue
        names = [
            x for x in CLASSES_BY_SET[set_name] if x in classes.NAMES or segmentation.has_object_head(model)
        ]
        items = subsample(sets[set_name], options.photos)
        overlaps = np.array([count_class_overlaps(item.load(), names, model) for item in items])
        ious = (f"{name} {compute_pooled_ratio(overlaps[:, i]):.3f}" for i, name in enumerate(names))
        print(f"{set_name}, {len(items)} photos: {', '.join(ious)}", flush=True)


if __name__ == "__main__":
    main()
