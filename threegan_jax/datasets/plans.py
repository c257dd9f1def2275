"""Every random choice of a batch, made on the host from the seed, the stage and the step alone.

The device only does arithmetic on pixels, which is the same for every source.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from threegan_jax.datasets import mixture
from threegan_jax.datasets.holes import INTERVALS, HoleBank, TreeHoles
from threegan_jax.datasets.options import Options
from threegan_jax.datasets.samples import Entry, get_meanings, hash_stem


class Crops(NamedTuple):
    photo: np.ndarray  # (B,) indices of entries
    box: np.ndarray  # (B, 4) top, left, height and width; neither is longer than the photo's short side


class BatchPlan(NamedTuple):
    crops: Crops
    donors: Crops | None  # the sources of pasted trees
    paste: np.ndarray  # (B,) bool
    paste_seed: np.ndarray  # (B,) uint32
    mirror: np.ndarray  # (B, 2) bool, for the photo and for the hole
    color_factors: np.ndarray  # (B, 5): contrast, saturation, and the gains of red, green and blue
    hole: np.ndarray  # (B, size² / 8) packed bits
    meanings: np.ndarray


class Planner:
    """Plans one stage's training batches."""

    def __init__(
        self, entries: Sequence[Entry], holes: HoleBank, options: Options, seed: int, stage: str
    ) -> None:
        self._holes, self._options, self._seed = holes, options, (seed, zlib.crc32(stage.encode()))
        self._shapes = np.array([(entry.height, entry.width) for entry in entries])
        self._meanings = np.stack([get_meanings(entry.origin) for entry in entries])
        self._photo_cdf = np.cumsum(mixture.compute_photo_probabilities(entries, options))
        self._donor_cdf = np.cumsum(mixture.compute_donor_weights(entries)) if options.paste_trees else None

    def plan_batch(self, step: int, rows: range) -> BatchPlan:
        """Returns the plan of the global batch's `rows` at `step`."""
        options = self._options
        # Each row has its own random numbers, so it does not depend on which other rows are requested.
        uniform = np.random.default_rng([*self._seed, step]).random((rows.stop, 25))[rows.start :: rows.step]
        crop, donor, color, mirror, rest = np.split(uniform, [6, 12, 18, 20], axis=1)
        paste, paste_seed, has_hole, drawn, hole = rest.T
        crops = self._sample_crops(self._photo_cdf, crop, options.whole_share)
        strengths = [options.contrast, options.saturation, *[options.tint] * 3, options.brightness]
        factors = np.exp((2 * color - 1) * strengths, dtype=np.float32)
        factors[:, 2:5] *= factors[:, 5:]
        holes = self._holes.get_holes(hole, drawn < options.drawn_share)
        return BatchPlan(
            crops=crops,
            donors=None if self._donor_cdf is None else self._sample_crops(self._donor_cdf, donor, 1),
            paste=paste < options.paste_trees,
            paste_seed=(paste_seed * 2**32).astype(np.uint32),
            mirror=mirror < (options.mirror / 2, 0.5),
            color_factors=factors[:, :5],
            hole=holes * (has_hole < options.hole_share)[:, None],
            meanings=self._meanings[crops.photo],
        )

    def _sample_crops(self, cdf: np.ndarray, uniform: np.ndarray, whole_probability: float) -> Crops:
        options = self._options
        quantile, whole, zoom, stretch = uniform[:, :4].T
        photo = np.searchsorted(cdf, quantile * cdf[-1], side="right")
        shape = self._shapes[photo]
        short_side = shape.min(1)
        min_fraction = np.clip(options.size / options.enlarge / short_side, options.min_crop, 1)
        fraction = np.where(whole < whole_probability, 1, min_fraction**zoom)
        aspect = np.exp(np.minimum(0, options.stretch * np.outer(2 * stretch - 1, (1, -1))))
        fractions = np.maximum(fraction[:, None] * aspect, min_fraction[:, None])
        sides = np.ceil(short_side[:, None] * fractions - 1e-6)
        corner = uniform[:, 4:] * (shape - sides + 1)
        return Crops(photo, np.concatenate([corner, sides], 1).astype(np.int32))


def plan_validation(entries: Sequence[Entry], trees: TreeHoles, options: Options, count: int) -> BatchPlan:
    """Returns a plan of `count` unaugmented centre squares. A photo's hole grows an interval each epoch."""
    selected = mixture.select_validation_photos(entries, options).tolist()
    order = sorted(selected, key=lambda index: hash_stem(entries[index].name))
    epoch, position = np.divmod(np.arange(count), len(order))
    photo = np.array(order)[position]
    shape = np.array([(entries[index].height, entries[index].width) for index in photo])
    sides = shape.min(1, keepdims=True).repeat(2, 1)
    rng, intervals = np.random.default_rng(0), (position + epoch) % INTERVALS
    holes = [np.packbits(trees.sample_hole(rng, interval, options.size)) for interval in intervals]
    return BatchPlan(
        crops=Crops(photo, np.concatenate([(shape - sides) // 2, sides], 1).astype(np.int32)),
        donors=None,
        paste=np.zeros(count, bool),
        paste_seed=np.zeros(count, np.uint32),
        mirror=np.zeros((count, 2), bool),
        color_factors=np.ones((count, 5), np.float32),
        hole=np.stack(holes) * (options.hole_share > 0),
        meanings=np.stack([get_meanings(entries[index].origin) for index in photo]),
    )
