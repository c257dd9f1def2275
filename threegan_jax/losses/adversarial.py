"""Adversarial losses, on the critic's logits. A high logit means real."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import relu, softplus

from threegan_jax.errors import get_choice
from threegan_jax.losses.inputs import LossInputs, Term
from threegan_jax.losses.pixels import distance, masked_mean, picture_mean, unweighted


class GanLoss(NamedTuple):
    """Elementwise losses of a logit: the critic's on real and on fake images, and the generator's."""

    real: Callable[[Array], Array]
    fake: Callable[[Array], Array]
    generator: Callable[[Array], Array]


# softplus(−x) is −log D, and softplus(x) is −log(1 − D).
GAN_LOSSES = {
    "non_saturating": GanLoss(lambda x: softplus(-x), softplus, lambda x: softplus(-x)),
    "minimax": GanLoss(lambda x: softplus(-x), softplus, lambda x: -softplus(x)),  # eq. 2
    "hinge": GanLoss(lambda x: relu(1 - x), lambda x: relu(1 + x), jnp.negative),
    "least_squares": GanLoss(lambda x: jnp.square(x - 1), jnp.square, lambda x: jnp.square(x - 1)),
}


def generator_loss(inputs: LossInputs, *, kind: str = "non_saturating", masked: bool = False) -> Term:
    """Returns the generator's adversarial loss on `inputs.raw`, averaged over the critic's heads.

    Args:
        inputs: the loss inputs.
        kind: a key of `GAN_LOSSES`.
        masked: whether to weight each logit by `inputs.mask`, pooled to the logits' resolution.
    """
    gan_loss = get_choice("adversarial loss", kind, GAN_LOSSES)
    losses = [gan_loss.generator(fake) for fake in _compute_logits(inputs, inputs.raw)]
    return _average_heads(losses, inputs.mask if masked else None)


def critic_loss(inputs: LossInputs, *, kind: str = "non_saturating", masked: bool = False) -> Term:
    """Returns the mean of the critic's losses on `truth` and `raw`. See `generator_loss` for the options."""
    gan_loss = get_choice("adversarial loss", kind, GAN_LOSSES)
    pairs = zip(_compute_logits(inputs, inputs.truth), _compute_logits(inputs, inputs.raw), strict=True)
    losses = [(gan_loss.real(real) + gan_loss.fake(fake)) / 2 for real, fake in pairs]
    return _average_heads(losses, inputs.mask if masked else None)


def feature_matching(inputs: LossInputs) -> Term:
    """Returns eq. 3: the sum over the critic's layers of the mean absolute activation difference."""
    real = jax.lax.stop_gradient(inputs.critic(inputs.truth).features)
    pairs = zip(inputs.critic(inputs.raw).features, real, strict=True)
    return unweighted(jnp.stack([picture_mean(distance(a, b)) for a, b in pairs]).sum(0))


def _compute_logits(inputs: LossInputs, image: Array) -> list[Array]:
    return [head.astype(jnp.float32) for head in inputs.critic(image).logits]


def _average_heads(losses: Sequence[Array], mask: Array | None) -> Term:
    if mask is None:
        return unweighted(jnp.stack([picture_mean(loss) for loss in losses]).mean(0))
    return Term(jnp.stack([masked_mean(loss, mask).value for loss in losses]).mean(0), picture_mean(mask))
