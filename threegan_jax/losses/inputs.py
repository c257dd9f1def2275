"""The argument and result types of a loss function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
from jax import Array

from threegan_jax.batch import Batch
from threegan_jax.scene import Scene


class Term(NamedTuple):
    """A value and a weight per example, both (B,). The trainer takes Σ value · weight / Σ weight.

    The sums run over the global batch. Weights may depend on the data, but not on parameters.
    """

    value: Array
    weight: Array


class Verdict(NamedTuple):
    """The output of a critic."""

    logits: tuple[Array, ...]  # one (B, h, w, 1) map for each head; high means real
    features: tuple[Array, ...]  # the layers' activations, for feature matching


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A stage's output and its target. The images are edges, labels or colors, depending on the stage."""

    raw: Array  # (B, H, W, C), the generator's output, and the critic's input
    composite: Array  # `raw` under the mask, and the truth elsewhere
    truth: Array
    mask: Array  # (B, H, W, 1); 1 on the hidden pixels whose truth is known
    condition: Array | None = None  # the critic's conditioning input
    logits: Array | None = None  # `raw` before its sigmoid or softmax, where it has one


@dataclass(frozen=True, kw_only=True)
class LossInputs(Comparison):
    """The argument of a loss. `critic` and `features` are cached, so losses share their forward passes."""

    scene: Scene  # the generator's output
    batch: Batch
    whole: Comparison  # the fields above, before the stage's `crop`
    critic: Callable[[Array], Verdict]  # runs the critic on an image, with `condition`
    features: Callable[[Array], Mapping[str, Array]]  # frozen VGG layers: "relu1_1", …, "pool1", …
    step: Array
    progress: Array  # the fraction of the stage's budget that is used, in [0, 1]
    keys: Array  # (B,) random keys, the same on any number of devices


type Loss = Callable[[LossInputs], Term]
