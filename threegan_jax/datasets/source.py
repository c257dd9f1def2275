"""Training and validation batches from any store of photos."""

import itertools
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Protocol

import numpy as np

from threegan_jax.batch import Batch
from threegan_jax.datasets.augmentation import Patches, augment_batch
from threegan_jax.datasets.holes import HoleBank, TreeHoles
from threegan_jax.datasets.options import Options
from threegan_jax.datasets.plans import BatchPlan, Crops, Planner, plan_validation
from threegan_jax.datasets.samples import Entry

logger = logging.getLogger(__name__)


class Store(Protocol):
    """One split's photos."""

    entries: Sequence[Entry]

    def read_patches(self, crops: Iterable[Crops]) -> Iterator[Patches]:
        """Yields the patches of each of `crops`, in order. It may consume `crops` ahead."""


class Source:
    def __init__(
        self,
        load_store: Callable[[str], Store],
        load_outlines: Callable[[str], Sequence[np.ndarray]],
        splits: Collection[str],
        fingerprint: str,
        seed: int,
    ) -> None:
        """`load_store` and `load_outlines` take a split's name, and are called when it is first used."""
        self.fingerprint, self._seed = fingerprint, seed
        self._validation_split = "validation" if "validation" in splits else "train"
        if self._validation_split == "train":
            logger.warning("no photo falls in the validation split, so validation uses training photos")
        self._get_store = cache(load_store)
        self._get_trees = cache(lambda split: TreeHoles(load_outlines(split), split))
        self._get_holes = cache(lambda size: HoleBank(self._get_trees("train"), size))

    def batches(self, stage_name: str, options: Options, first_step: int, rows: range) -> Iterator[Batch]:
        """Returns an endless iterator of training batches, one a step.

        Args:
            stage_name: seeds the stage's own sequence. An example depends only on the source's seed, this
                name, the step and the row.
            options: the stage's `data` config.
            first_step: the step of the first batch.
            rows: the rows of the global batch to produce.

        Returns:
            Batches of `len(rows)` examples, each `options.size` pixels square.
        """
        store = self._get_store("train")
        planner = Planner(store.entries, self._get_holes(options.size), options, self._seed, stage_name)

        def plan_batches() -> Iterator[BatchPlan]:  # cheap, so each consumer has its own iterator
            return (planner.plan_batch(step, rows) for step in itertools.count(first_step))

        patches = store.read_patches(plan.crops for plan in plan_batches())
        donors: Iterable[Patches | None] = itertools.repeat(None)
        if options.paste_trees:
            donors = store.read_patches(plan.donors for plan in plan_batches() if plan.donors)
        return (
            augment_batch(patch, donor, plan, options.size, options.objects)
            for patch, donor, plan in zip(patches, donors, plan_batches(), strict=False)
        )

    def validation(self, options: Options, count: int) -> Batch:
        """Returns a batch of `count` unaugmented examples, which do not depend on the seed."""
        store = self._get_store(self._validation_split)
        plan = plan_validation(store.entries, self._get_trees("validation"), options, count)
        return augment_batch(
            next(store.read_patches([plan.crops])), None, plan, options.size, options.objects
        )
