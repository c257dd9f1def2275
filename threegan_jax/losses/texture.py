"""Losses specific to the `default` texture stage. The pixelwise ones ignore the stage's `crop`."""

import jax
import jax.numpy as jnp

from threegan_jax.losses.adversarial import generator_loss
from threegan_jax.losses.inputs import LossInputs, Term
from threegan_jax.losses.pixels import distance, masked_mean, picture_mean
from threegan_jax.networks.lpips import lpips_distance


def log_error(inputs: LossInputs) -> Term:
    """Returns the logarithm of the RMS error over the mask, as in PSNR, times `Scene.fidelity`."""
    assert inputs.scene.fidelity is not None
    whole = inputs.whole
    mse, hole_fraction = masked_mean(jnp.square(whole.raw - whole.truth), whole.mask)
    # The floor of 0.02 bounds the gradient on blank walls. Holes under 3% of the image get less weight.
    return Term(inputs.scene.fidelity * 0.5 * jnp.log1p(mse / 0.02**2), jnp.minimum(hole_fraction / 0.03, 1))


def scaled_generator_loss(inputs: LossInputs) -> Term:
    """Returns the masked adversarial loss divided by `Scene.fidelity`, so one run covers many weights."""
    assert inputs.scene.fidelity is not None
    term = generator_loss(inputs, masked=True)
    return Term(term.value / inputs.scene.fidelity, term.weight)


def blend_l1(inputs: LossInputs) -> Term:
    """Returns the absolute error of `Scene.blend`. It trains the copy selection that rendering relies on."""
    assert inputs.scene.blend is not None
    return masked_mean(distance(inputs.scene.blend, inputs.whole.truth), inputs.whole.mask)


def lpips(inputs: LossInputs) -> Term:
    """Returns the composite's LPIPS divided by the masked fraction. It requires the normalised VGG-16."""
    hole_fraction = picture_mean(inputs.mask)
    distances = lpips_distance(inputs.features(inputs.composite), inputs.features(inputs.truth))
    return Term(distances / jnp.maximum(hole_fraction, 1e-6), hole_fraction)


def doubt(inputs: LossInputs) -> Term:
    """Returns the Laplace negative log-likelihood of the error, with scale `Scene.predicted_error`."""
    assert inputs.scene.predicted_error is not None
    whole = inputs.whole
    error = jax.lax.stop_gradient(distance(whole.raw, whole.truth).mean(-1, keepdims=True))
    scale = inputs.scene.predicted_error + 1e-4
    return masked_mean(error / scale + jnp.log(scale), whole.mask)
