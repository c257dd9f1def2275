"""The interface between a stage, the trainer and the chain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
from jax import Array

from threegan_jax.batch import Batch
from threegan_jax.losses.inputs import Comparison, Term
from threegan_jax.scene import Scene

type Variables = dict[str, Any]  # Flax collections: "params", and any others
type Earlier = Callable[[Scene], Scene]  # the frozen edge and label stages that precede this one

# The axis over which the trainer shards a batch. Batch normalisation must sum over it.
BATCH_AXIS = "batch"


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One stage of the chain, as modules and pure functions.

    Attributes:
        generator: `generator(scene, weights=None, progress=0.0) -> Scene`. Only training passes `weights`,
            which is (B,) and 0 on padding examples, and `progress`, the used fraction of the budget. In
            training, its collections other than "params" are mutable.
        make_inputs: returns the generator's input, from a batch, (B,) random keys and the earlier stages.
            The keys are None in validation. Without earlier stages, it uses the ground truth in their place.
        make_targets: pairs the generator's output with the ground truth, for the losses.
        compute_metrics: returns the validation metrics by name. They include "error"; lower is better.
        visualize: returns (B, H, W, 3) images in [0, 1] for the sample grids.
        critic: `critic(image, condition, features) -> Verdict`.
        pretrain: loads pretrained weights into freshly initialised variables.
        pretrained_repositories: the repositories that `pretrain` reads; they are checked before step 0.
        needs_labels: whether the generator requires the labels outside the hole.
        predicts_photo_edges: whether its edges are the photo's Canny edges, and not label boundaries.
        may_use_rngs: whether the modules may call `make_rng`. It is true for every registered kind.
    """

    generator: nn.Module
    make_inputs: Callable[[Batch, Array | None, Earlier | None], Scene]
    make_targets: Callable[[Scene, Batch], Comparison]
    compute_metrics: Callable[[Scene, Batch], dict[str, Term]]
    visualize: Callable[[Scene], Array]
    critic: nn.Module | None = None
    pretrain: Callable[[Variables], Variables] | None = None
    pretrained_repositories: tuple[str, ...] = ()
    needs_labels: bool = False
    predicts_photo_edges: bool = False
    may_use_rngs: bool = False
