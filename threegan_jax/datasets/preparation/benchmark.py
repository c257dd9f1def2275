"""A fixed benchmark: centre squares of one split's photos, each with a tree mask of every interval."""

from collections.abc import Sequence

import numpy as np
from etils import epath

from threegan_jax.classes import PALETTE
from threegan_jax.datasets.holes import INTERVALS, TreeHoles
from threegan_jax.datasets.preparation.loading import resize_plane
from threegan_jax.datasets.samples import PROCEDURAL, Sample, hash_stem
from threegan_jax.datasets.stored import write_index
from threegan_jax.errors import InputError
from threegan_jax.image_files.png import encode_png_array

SIZE = 256


def crop_centre_square(sample: Sample) -> Sample:
    """Returns the largest centred square of `sample`, at SIZE × SIZE."""
    side = min(sample.labels.shape)
    square = tuple(slice((length - side) // 2, (length + side) // 2) for length in sample.labels.shape)
    return sample.map_planes(lambda plane: resize_plane(plane[square], (SIZE, SIZE)))


def write_benchmark(
    directory: epath.Path, squares: Sequence[Sample], outlines: Sequence[np.ndarray], split: str
) -> int:
    """Writes the benchmark, and returns its photo count. Procedural façades are only a fallback."""
    squares = [square for square in squares if square.origin != PROCEDURAL] or squares
    if len(squares) < 2:
        raise InputError(
            f"a benchmark needs at least 2 photos, and the {split} split has {len(squares)}: --benchmark "
            "takes façades, and --street-benchmark the labelled photos of tmbud"
        )
    trees, used_names = TreeHoles(outlines, split), set()
    for square in squares:
        name = square.name
        while name.casefold() in used_names:  # photos in different directories may share a stem
            name += "_"
        used_names.add(name.casefold())
        rng = np.random.default_rng(hash_stem(name))
        files = {"images": encode_png_array(square.image), "labels": encode_png_array(square.labels, PALETTE)}
        for interval in range(INTERVALS):
            hole = trees.sample_hole(rng, interval, SIZE)
            files[f"masks/{10 * interval:02}-{10 * interval + 10}"] = encode_png_array(hole)
        for subdirectory, content in files.items():
            (directory / subdirectory).mkdir(parents=True, exist_ok=True)
            (directory / subdirectory / f"{name}.png").write_bytes(content)
    write_index(directory, {"split": split})
    return len(squares)
