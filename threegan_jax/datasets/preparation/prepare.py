"""`threegan prepare`: reads every photo once, and writes the pack, the TFDS set and the benchmarks."""

import itertools
import logging
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from etils import epath

from threegan_jax.datasets import pack, procedural
from threegan_jax.datasets.mixture import is_facade
from threegan_jax.datasets.preparation.benchmark import crop_centre_square, write_benchmark
from threegan_jax.datasets.preparation.discovery import Item, Labelling, deduplicate_items, find_items
from threegan_jax.datasets.preparation.download import download_set, extract_archive
from threegan_jax.datasets.preparation.loading import extract_tree_outline, map_items, reduce_for_training
from threegan_jax.datasets.preparation.public_sets import PUBLIC_SETS
from threegan_jax.datasets.samples import (
    LABELMEFACADE,
    NO_TRAINING_PHOTO,
    PROCEDURAL,
    SPLITS,
    Entry,
    Sample,
    get_split,
)
from threegan_jax.datasets.stored import INDEX, PACK, TFDS, SetWriter, encode_ids, replace_directory
from threegan_jax.errors import InputError
from threegan_jax.image_files.class_maps import load_class_map

FACADE_BENCHMARK, STREET_BENCHMARK = "benchmark", "street benchmark"
_PROCEDURAL_COUNT, _PROCEDURAL_SIDE = 200, 320

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    sources: Sequence[str]
    output: epath.Path
    labelling: Labelling
    download_directory: Path
    mirror: str | None
    benchmarks: Mapping[str, epath.Path]  # output directories, by FACADE_BENCHMARK or STREET_BENCHMARK
    benchmark_split: str
    skip_tfds: bool
    skip_bad: bool


class _Target(NamedTuple):
    writer: SetWriter
    encode_photo: Callable[[Sample], bytes]
    splits: Sequence[str]


class _EncodedPhoto(NamedTuple):
    split: str
    entry: Entry
    images: list[bytes | None]  # one for each target
    labels: bytes
    objects: bytes  # empty if the photo has no object plane
    outline: np.ndarray | None
    square: Sample | None  # for a benchmark


def prepare_data(request: Request) -> None:
    """Writes all that `request` names. Earlier output is replaced only when the new output is complete."""
    _check_request(request)
    with ExitStack() as stack:
        targets = _open_targets(request, stack)
        staging = {name: stack.enter_context(replace_directory(x)) for name, x in request.benchmarks.items()}
        items = _list_items(request, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        squares, outlines = defaultdict(list), []
        for photo in map_items(partial(_encode_item, request, targets), items, request.skip_bad):
            _write_photo(photo, targets)
            counts[photo.entry.origin][photo.split] += 1
            counts["tree outlines"][photo.split] += photo.outline is not None
            if photo.square:
                squares[_get_benchmark_name(photo.entry.origin)].append(photo.square)
            if staging and photo.split == request.benchmark_split and photo.outline is not None:
                outlines.append(photo.outline)
        if not any(count["train"] for count in counts.values()):
            raise InputError(NO_TRAINING_PHOTO)
        for target in targets:
            target.writer.close()
        for name, directory in staging.items():
            photo_count = write_benchmark(directory, squares[name], outlines, request.benchmark_split)
            logger.info(f"{name}: {photo_count} photos in {request.benchmarks[name]}")
    if request.skip_tfds and (request.output / TFDS / INDEX).exists():
        (request.output / TFDS).rmtree()
        logger.info(f"removed {request.output / TFDS}, which held an earlier run's photos")
    logger.info(f"{'':26}" + "".join(f"{split:>12}" for split in SPLITS))
    for origin, count_by_split in sorted(counts.items()):
        logger.info(f"{origin:26}" + "".join(f"{count_by_split[split]:12}" for split in SPLITS))


def _check_request(request: Request) -> None:
    load_class_map(request.labelling.class_map)
    if request.labelling.directory and len(request.sources) > 1:
        raise InputError(
            "--labels goes with one source; give each of several an `images` and a `labels` directory"
        )
    if request.output.exists() and not request.output.is_dir():
        raise InputError(f"{request.output} is a file; the output must be a directory")
    outputs = [
        x.resolve() for x in (request.output / PACK, request.output / TFDS, *request.benchmarks.values())
    ]
    if any(inner.is_relative_to(outer) for inner, outer in itertools.permutations(outputs, 2)):
        raise InputError(f"a benchmark needs a directory of its own, such as {request.output / 'benchmark'}")
    for source, directory in itertools.product(request.sources, outputs):
        if Path(source).exists() and Path(source).resolve().is_relative_to(directory):
            raise InputError(f"{source} would be replaced by the output; choose another output directory")


def _open_targets(request: Request, stack: ExitStack) -> list[_Target]:
    def open_staging(name: str) -> epath.Path:
        return stack.enter_context(replace_directory(request.output / name))

    targets = [_Target(pack.PackWriter(open_staging(PACK), PACK), pack.encode_photo, ("train", "validation"))]
    if not request.skip_tfds:
        from threegan_jax.datasets import tfds

        targets.append(_Target(tfds.TfdsWriter(open_staging(TFDS)), tfds.encode_photo, SPLITS))
    return targets


def _list_items(request: Request, scratch_directory: Path) -> list[Item]:
    items = []
    for source in request.sources:
        path = Path(source)
        if not path.exists():
            if match := re.fullmatch(r"procedural(?::([1-9]\d{0,4}))?", source):
                items += _make_procedural_items(int(match[1] or _PROCEDURAL_COUNT))
                continue
            if source not in PUBLIC_SETS:
                raise InputError(
                    f"{source} is not a local directory or archive, nor procedural, "
                    f"nor one of {', '.join(PUBLIC_SETS)}"
                )
            path = download_set(source, request.download_directory, request.mirror)
        directory = path if path.is_dir() else extract_archive(path, scratch_directory)
        items += find_items(directory, request.labelling)
    return deduplicate_items(items)


def _make_procedural_items(count: int) -> list[Item]:
    stems = [procedural.get_sample_name(seed) for seed in range(count)]
    return [
        Item(stem, stem, get_split(stem), partial(procedural.make_sample, seed, _PROCEDURAL_SIDE))
        for seed, stem in enumerate(stems)
    ]


def _get_benchmark_name(origin: str) -> str | None:
    if is_facade(origin) or origin == PROCEDURAL:
        return FACADE_BENCHMARK
    return STREET_BENCHMARK if origin == "tmbud" else None


def _encode_item(request: Request, targets: Sequence[_Target], item: Item) -> _EncodedPhoto | None:
    if (sample := item.load()) is None:
        return None
    reduced = reduce_for_training(sample)
    in_benchmark = (
        item.split == request.benchmark_split and _get_benchmark_name(sample.origin) in request.benchmarks
    )
    return _EncodedPhoto(
        split=item.split,
        entry=reduced.make_entry(),
        images=[target.encode_photo(reduced) if item.split in target.splits else None for target in targets],
        labels=encode_ids(reduced.labels),
        objects=b"" if reduced.objects is None else encode_ids(reduced.objects),
        outline=extract_tree_outline(sample if sample.origin == LABELMEFACADE else reduced),
        square=crop_centre_square(sample) if in_benchmark else None,
    )


def _write_photo(photo: _EncodedPhoto, targets: Sequence[_Target]) -> None:
    for target, image in zip(targets, photo.images, strict=True):
        if image is not None:
            target.writer.add_photo(photo.split, photo.entry, image, photo.labels, photo.objects)
            if photo.outline is not None:
                target.writer.add_outline(photo.split, photo.outline)
