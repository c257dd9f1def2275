"""Reads photos with their labels, labels the rest with a model, and reduces them for training."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from threegan_jax.classes import UNLABELLED, VEGETATION
from threegan_jax.datasets.label_codes import unpack_labels
from threegan_jax.datasets.preparation.public_sets import FACADE_SIDE, MODEL_LABELLED_SIDE, PUBLIC_SETS
from threegan_jax.datasets.samples import LABELMEFACADE, MODEL_LABELLED, OWN, Sample
from threegan_jax.errors import InputError
from threegan_jax.image_files.labels import read_labels
from threegan_jax.image_files.photos import read_photo

MIN_SIDE, MAX_ASPECT_RATIO = 32, 32
# A model-labelled public photo is kept within these limits. Chroma is the mean range of its channels.
MIN_BUILDING, MAX_VEGETATION, MIN_CHROMA = 0.4, 0.3, 3
_THREAD_COUNT = min(16, os.cpu_count() or 1)

type Labeller = Callable[[np.ndarray], np.ndarray]  # from an (H, W, 3) image to (H, W) class ids

logger = logging.getLogger(__name__)


def map_items[I, T](
    function: Callable[[I], T | None], items: Sequence[I], skip_bad: bool = False
) -> Iterator[T]:
    """Yields the results that are not None, in order, computed in threads.

    Raises:
        InputError: at the end, with every item's InputError. With `skip_bad` they are only logged.
    """
    errors = []
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        futures = _buffer_futures(pool.submit(function, item) for item in items)
        for future in tqdm(futures, "reading", len(items), leave=False, unit="photo", disable=None):
            try:
                if (result := future.result()) is not None:
                    yield result
            except InputError as error:
                errors.append(f"\n  {error}")
    if errors and not skip_bad:
        raise InputError(f"fix or remove these files, or run prepare with --skip-bad:{''.join(errors)}")
    if errors:
        logger.info(f"left out:{''.join(errors)}")


def _buffer_futures[T](futures: Iterator[Future[T]]) -> Iterator[Future[T]]:
    """Submits a bounded number of futures ahead of the consumer."""
    pending: deque[Future[T]] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > 4 * _THREAD_COUNT:
            yield pending.popleft()
    yield from pending


def load_own_photo(path: Path, label_path: Path | None, class_map: str, labeller: Labeller | None) -> Sample:
    """Returns a user's photo at full size, labelled by `label_path`, by `labeller`, or not at all."""
    image, transparent = _read_image(path)
    origin, labels = OWN, np.full(image.shape[:2], UNLABELLED, np.uint8)
    if label_path:
        labels = read_labels(label_path, class_map, image.shape)
    elif labeller:
        origin, labels = MODEL_LABELLED, labeller(image)
    if transparent is not None:
        labels = np.where(transparent, np.uint8(UNLABELLED), labels)
    return Sample(path.stem, origin, image, labels)


def load_public_photo(
    set_name: str, name: str, path: Path, label_path: Path | None, labeller: Labeller | None
) -> Sample | None:
    """Returns a photo of `PUBLIC_SETS[set_name]`, or None if it has no labels and is unsuitable."""
    public, (image, _) = PUBLIC_SETS[set_name], _read_image(path)
    shape = image.shape[0], image.shape[1]
    if public.photo_shapes and shape not in public.photo_shapes:
        return None
    if label_path and public.read_codes:
        sample = Sample(name, set_name, image, *unpack_labels(public.read_codes(label_path, shape)))
        # Held-out photos keep their labels, so that validation and the benchmarks depend on no model.
        if public.has_unmarked_trees and labeller and public.get_split(name) == "train":
            predicted = resize_plane(labeller(_downscale(image, MODEL_LABELLED_SIDE)), shape)
            return replace(sample, labels=np.where(predicted == VEGETATION, predicted, sample.labels))
        return sample
    image = _downscale(image, MODEL_LABELLED_SIDE)
    if (
        labeller is None
        or public.get_split(name) != "train"
        or np.ptp(image[::4, ::4], -1).mean() < MIN_CHROMA
    ):
        return None
    sample = Sample(name, f"{set_name}/{MODEL_LABELLED}", image, labeller(image))
    entry = sample.make_entry()
    return sample if entry.building >= MIN_BUILDING and entry.vegetation <= MAX_VEGETATION else None


def _read_image(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    photo = read_photo(path)
    image = photo.rgb
    height, width = image.shape[:2]
    if min(height, width) < max(MIN_SIDE, max(height, width) / MAX_ASPECT_RATIO):
        raise InputError(
            f"{path} is {width}×{height}; the short side must be at least {MIN_SIDE} pixels "
            f"and 1/{MAX_ASPECT_RATIO} of the long one"
        )
    return image, photo.transparent


def resize_plane(plane: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resizes an (H, W, 3) image with a Lanczos filter, or (H, W) ids to the nearest neighbour."""
    resampling = Image.Resampling.LANCZOS if plane.ndim == 3 else Image.Resampling.NEAREST
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), resampling))


def _downscale(plane: np.ndarray, max_short_side: int) -> np.ndarray:
    scale = min(1, max_short_side / min(plane.shape[:2]))
    return resize_plane(plane, [round(length * scale) for length in plane.shape[:2]])


def reduce_for_training(sample: Sample) -> Sample:
    """Returns `sample` at the size at which its set is stored."""
    side = PUBLIC_SETS[sample.origin].max_side if sample.origin in PUBLIC_SETS else FACADE_SIDE
    if sample.origin == LABELMEFACADE and "256x256" in sample.name:  # the set upscaled these photos
        side = 256
    sample = sample.map_planes(lambda plane: _downscale(plane, side))
    return _unlabel_grey_vegetation(sample) if sample.origin == LABELMEFACADE else sample


def _unlabel_grey_vegetation(sample: Sample) -> Sample:
    """LabelMeFacade labels some roads as vegetation. If that at the bottom is grey, all is unlabelled."""
    vegetation = sample.labels == VEGETATION
    ground = np.s_[round(0.85 * len(vegetation)) :]
    if vegetation[ground].mean() <= 0.3:
        return sample
    red, green, blue = sample.image[ground][vegetation[ground]].mean(0)
    if 2 * green - red - blue >= 0.04 * (red + green + blue):
        return sample
    return replace(sample, labels=np.where(vegetation, np.uint8(UNLABELLED), sample.labels))


def extract_tree_outline(sample: Sample) -> np.ndarray | None:
    """Returns the (H, W) traced vegetation, if there is enough to make holes from."""
    vegetation = sample.labels == VEGETATION
    return vegetation if sample.origin in (LABELMEFACADE, OWN) and vegetation.mean() > 0.02 else None
