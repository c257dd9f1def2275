"""Lists the photos in a directory, with their label files and their splits."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from threegan_jax.datasets.preparation.loading import Labeller, load_own_photo, load_public_photo
from threegan_jax.datasets.preparation.public_sets import PUBLIC_SETS
from threegan_jax.datasets.samples import LABELMEFACADE, Sample, get_split
from threegan_jax.datasets.stored import INDEX
from threegan_jax.errors import InputError
from threegan_jax.image_files.directories import index_sidecars, list_photos

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Item:
    """A photo that has been listed, and not yet read."""

    stem: str
    identity: str  # equal for a photo that two sources contain; "<set>/<name>" in a public set
    split: str
    load: Callable[[], Sample | None]  # None if the photo is unsuitable for training


@dataclass(frozen=True)
class Labelling:
    """The sources of labels, other than a public set's own files."""

    directory: Path | None = None  # of the user's label files; by default, `labels` inside the source
    class_map: str = "threegan"
    own_labeller: Labeller | None = None  # for the user's photos that have no label file
    public_labeller: Labeller | None = None  # for public photos with no label file, or with unmarked trees


def find_items(directory: Path, labelling: Labelling) -> list[Item]:
    """Returns the photos of the public sets in `directory`, or else all its photos, as the user's own."""
    benchmarks = [index.parent for index in directory.glob(f"*/**/{INDEX}")]
    paths = list_photos(directory.absolute(), benchmarks)
    items = [] if labelling.directory else list(_find_public_items(paths, labelling.public_labeller))
    if items and (other_count := len(paths) - 2 * len(items)) > 0:
        logger.info(f"{other_count} images in {directory.name} are left out: these sets do not use them")
    items = items or _find_own_items(directory, labelling, benchmarks)
    if not items:
        raise InputError(f"{directory} holds no JPEG, PNG, TIFF or WebP photos")
    return items


def deduplicate_items(items: Sequence[Item]) -> list[Item]:
    """Returns each photo once, sorted by stem. LabelMeFacade's copies of MIT scenes keep their split."""
    unique = {item.identity: item for item in items}
    for item in items:
        if item.identity.startswith(f"{LABELMEFACADE}/spatial_envelope"):
            unique.pop(f"mit/{item.stem.rpartition('_')[2]}", None)
    return sorted(unique.values(), key=lambda item: item.stem)


def _find_public_items(paths: list[Path], labeller: Labeller | None) -> Iterator[Item]:
    for set_name, public in PUBLIC_SETS.items():
        photo_count = 0
        for path in paths:
            if not (match := public.photo_pattern.search(path.as_posix())):
                continue
            label_path = None
            if public.label_template:
                label_path = Path(match.string[: match.start()] + match.expand(public.label_template))
                if not label_path.parent.is_dir():  # another collection with similar file names
                    continue
            if label_path is None or not label_path.is_file():
                if not (public.is_model_labelled and labeller):
                    continue
                label_path = None
            name, photo_count = match["name"], photo_count + 1
            load = partial(load_public_photo, set_name, name, path, label_path, labeller)
            yield Item(name, f"{set_name}/{name}", public.get_split(name), load)
        if photo_count:
            logger.info(f"{photo_count} photos from {public.terms}")


def _find_own_items(directory: Path, labelling: Labelling, excluded: Collection[Path]) -> list[Item]:
    label_directory = labelling.directory or directory / "labels"
    if not label_directory.is_dir():
        if labelling.directory:
            raise InputError(f"{label_directory} is not a directory")
        pairs: dict[Path, Path | None] = dict.fromkeys(list_photos(directory, excluded))
    else:
        has_images = (directory / "images").is_dir() and not labelling.directory
        root = directory / "images" if has_images else directory
        sidecars, photos = index_sidecars(label_directory), list_photos(root, [*excluded, label_directory])
        pairs = {photo: sidecars.find(photo.relative_to(root)) for photo in photos}
        if pairs and not any(pairs.values()):
            raise InputError(
                f"no file in {label_directory} has the relative path and stem of a photo in {root}"
            )
    if unlabelled_count := sum(path is None for path in pairs.values()):
        action = "will be model-labelled" if labelling.own_labeller else "stay unlabelled"
        logger.info(
            f"{unlabelled_count} of {len(pairs)} photos in {directory.name} have no labels, and {action}"
        )
    return [
        Item(
            photo.stem,
            str(photo.resolve()),
            get_split(photo.stem),
            partial(load_own_photo, photo, label_path, labelling.class_map, labelling.own_labeller),
        )
        for photo, label_path in pairs.items()
    ]
