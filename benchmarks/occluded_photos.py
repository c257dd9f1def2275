"""Real photos with real tree outlines as holes, and the metrics that the resolution benchmarks share."""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import jax
import numpy as np

from threegan_jax import classes
from threegan_jax.datasets.holes import TreeHoles
from threegan_jax.datasets.samples import SPLITS, get_split, hash_stem
from threegan_jax.image_files.labels import read_labels
from threegan_jax.image_files.photos import read_photo
from threegan_jax.inference.filling import fill
from threegan_jax.inference.frames.canvas import make_canvas
from threegan_jax.inference.geometry import compute_window_means
from threegan_jax.inference.snapshot import Model, load_model, make_prior_model
from threegan_jax.networks import lpips
from threegan_jax.networks.vgg import load_vgg, vgg_features

PHOTOS = {"cmp": "cmp/*/*.jpg", "etrims": "etrims/images/*/*.jpg"}
CROP = 256


class Case(NamedTuple):
    name: str
    truth: np.ndarray
    labels: np.ndarray
    hole: np.ndarray


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory in which the sets are unpacked")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--model", type=open_model, default="shipped", help='a snapshot, or "prior"')
    parser.add_argument("--photos", type=int, help="use only this many")
    return parser


def open_model(name: str) -> Model:
    return make_prior_model() if name == "prior" else load_model(None if name == "shipped" else name)


def iterate_photos(data: Path, source: str, split: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for path in sorted(data.glob(PHOTOS[source]), key=lambda path: hash_stem(path.stem)):
        if get_split(path.stem) == split:
            label_path = str(path.with_suffix(".png")).replace("etrims/images", "etrims/annotations")
            yield path.stem, read_photo(path).rgb, read_labels(Path(label_path), source)


def iterate_cases(data: Path, source: str, split: str, mask_count: int = 1) -> Iterator[Case]:
    """Yields the photos of `split` at full size, with holes of up to 40% from its tree outlines."""
    holes = _load_tree_holes(data, split)
    for index, (name, truth, labels) in enumerate(iterate_photos(data, source, split)):
        rng = np.random.default_rng(hash_stem(name))
        for mask in range(mask_count):
            square = holes.sample_hole(rng, (index + mask) % 4, 1024).astype(np.float32)
            hole = cv2.resize(square, labels.shape[::-1], interpolation=cv2.INTER_AREA) > 0.5
            hole &= labels != classes.VEGETATION  # the wall behind a real tree is not known
            if hole.mean() > 0.002:
                yield Case(name, truth, labels, hole)


@functools.cache
def _load_tree_holes(data: Path, split: str) -> TreeHoles:
    paths = [
        path for path in sorted(data.glob("labelmefacade/labels/*.png")) if get_split(path.stem) == split
    ]
    trees = (read_labels(path, "labelmefacade") == classes.VEGETATION for path in paths[:100])
    return TreeHoles([tree for tree in trees if tree.mean() > 0.08], split)


def fill_case(case: Case, model: Model, **options: bool) -> np.ndarray:
    """Returns the filled photo, given the true labels outside the hole. `options` go to `fill`."""
    canvas = make_canvas(
        case.truth, case.hole, case.hole | (case.labels == classes.VEGETATION), case.labels, None
    )
    fill(canvas, model, **options)
    return np.where(case.hole[..., None], canvas.image, case.truth)


def find_crop(hole: np.ndarray) -> tuple[slice, slice]:
    """Returns the CROP × CROP window that contains the most pixels of `hole`."""
    height, width = (min(CROP, side) for side in hole.shape)
    inside = compute_window_means(hole, height, width)
    top, left = np.unravel_index(inside.argmax(), inside.shape)
    return slice(top, top + height), slice(left, left + width)


def compute_crop_lpips(case: Case, results: list[np.ndarray]) -> list[float]:
    """Returns the LPIPS of each result's crop, padded to a square so that one program is compiled."""
    crop = find_crop(case.hole)

    def features(image: np.ndarray) -> dict[str, jax.Array]:
        margins = [(0, CROP - side) for side in case.hole[crop].shape]
        return _features(_vgg(), np.pad(image[crop], (*margins, (0, 0)))[None] / np.float32(255))

    truth = features(case.truth)
    return [float(_distance(features(result), truth)[0]) for result in results]


_vgg = functools.cache(lambda: load_vgg(lpips.BACKBONE))
_distance = jax.jit(lpips.lpips_distance)


@jax.jit
def _features(weights: list, image: jax.Array) -> dict[str, jax.Array]:
    layers = vgg_features(weights, image)
    return {layer: layers[layer] for layer in lpips.LAYERS}


def format_mean(values: np.ndarray, digits: int) -> str:
    return f"{np.mean(values):+.{digits}f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f}"
