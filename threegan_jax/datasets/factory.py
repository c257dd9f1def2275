"""Opens the data source that a config selects."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from etils import epath

from threegan_jax.datasets import procedural
from threegan_jax.datasets.label_codes import pack_labels
from threegan_jax.datasets.memory import MemoryStore
from threegan_jax.datasets.pack import load_pack
from threegan_jax.datasets.preparation.discovery import Item, Labelling, find_items
from threegan_jax.datasets.preparation.loading import extract_tree_outline, map_items, reduce_for_training
from threegan_jax.datasets.samples import NO_TRAINING_PHOTO, Sample
from threegan_jax.datasets.source import Source
from threegan_jax.datasets.stored import INDEX, PACK, TFDS, StoredSet
from threegan_jax.errors import InputError, get_choice

MAX_PHOTOS_IN_MEMORY = 4000  # about 4 GiB


def open_source(kind: str, folder: epath.PathLike | None, seed: int) -> Source:
    """Opens a source of training and validation batches.

    Args:
        kind: "auto", "pack", "tfds" or "procedural".
        folder: the output of `threegan prepare`, either set in it, or for "auto" a directory of photos.
        seed: of the training batches.

    Returns:
        The source. Each split is loaded when it is first used.
    """
    kinds = get_choice("source", kind, {"auto": (PACK, TFDS), PACK: (PACK,), TFDS: (TFDS,), "procedural": ()})
    if not kinds:
        samples = [procedural.make_sample(index, 192) for index in range(48)]
        return _open_samples({"train": samples[:40], "validation": samples[40:]}, "procedural-1", seed)
    if folder is None:
        raise InputError("name the data with --data, or train on --config.source=procedural")
    directory = epath.Path(folder)
    set_directories = [x for x in (directory, directory / PACK, directory / TFDS) if (x / INDEX).exists()]
    if not set_directories and kind == "auto" and Path(directory).is_dir():
        return _open_photo_directory(Path(directory), seed)
    sets = [stored for stored in map(StoredSet, set_directories) if stored.kind in kinds]
    if not sets:
        raise InputError(f"{directory} holds no {' or '.join(kinds)} data; `threegan prepare` writes it")
    stored = sets[0] if len(sets[0].entries["train"]) <= MAX_PHOTOS_IN_MEMORY else sets[-1]
    if stored.kind == PACK:
        return Source(
            partial(load_pack, stored), stored.read_outlines, stored.entries, stored.fingerprint, seed
        )
    from threegan_jax.datasets.tfds import TfdsStore

    return Source(partial(TfdsStore, stored), stored.read_outlines, stored.entries, stored.fingerprint, seed)


def _open_photo_directory(directory: Path, seed: int) -> Source:
    def load_item(item: Item) -> tuple[str, Sample] | None:
        sample = item.load()
        return None if sample is None else (item.split, reduce_for_training(sample))

    items = find_items(directory, Labelling())
    if len(items) > MAX_PHOTOS_IN_MEMORY:
        raise InputError(
            f"{directory} holds over {MAX_PHOTOS_IN_MEMORY} photos; run `threegan prepare` on it first"
        )
    splits, digest = defaultdict(list), hashlib.sha256()
    for split, sample in map_items(load_item, items):
        splits[split].append(sample)
        digest.update(split.encode() + sample.image.tobytes() + sample.labels.tobytes())
    if "train" not in splits:
        raise InputError(NO_TRAINING_PHOTO)
    return _open_samples(splits, f"photos-{digest.hexdigest()[:16]}", seed)


def _open_samples(splits: Mapping[str, Sequence[Sample]], fingerprint: str, seed: int) -> Source:
    def load_store(split: str) -> MemoryStore:
        def get_planes(index: int) -> tuple[np.ndarray, np.ndarray]:
            sample = splits[split][index]
            return sample.image, sample.labels if sample.objects is None else pack_labels(
                sample.labels, sample.objects
            )

        return MemoryStore([sample.make_entry() for sample in splits[split]], get_planes)

    def load_outlines(split: str) -> list[np.ndarray]:
        return [x for x in map(extract_tree_outline, splits.get(split, ())) if x is not None]

    return Source(load_store, load_outlines, splits, fingerprint, seed)
