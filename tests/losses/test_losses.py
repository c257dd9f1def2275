"""Each loss against its formula in NumPy."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
from scipy.special import expit, log_softmax

from threegan_jax.errors import InputError
from threegan_jax.losses import adversarial, features, pixels, texture
from threegan_jax.losses.inputs import LossInputs, Verdict

RAW, TRUTH = np.random.default_rng(0).random((2, 3, 8, 12, 3), np.float32)
MASK = np.zeros((3, 8, 12, 1), np.float32)  # a small hole, a large one, and none
MASK[0, 2:5, 3:6] = MASK[1, :, 5:] = 1
LAYERS = ("fine", "coarse")


def compute_layers(image):
    return {"fine": image**2, "coarse": image[:, ::2, ::2, :2] * 3}


def compute_heads(image):
    return 6 * image[..., :1] - 3, 4 * image[:, ::2, ::2, 1:2] - 1


def make_inputs(raw=RAW, truth=TRUTH, mask=MASK, **fields):
    raw, truth, mask = map(jnp.asarray, (raw, truth, mask))
    fields = {
        "logits": raw,
        **dict.fromkeys(("scene", "batch", "whole", "step", "progress", "keys")),
        **fields,
    }
    return LossInputs(
        raw=raw,
        composite=jnp.where(mask > 0, raw, truth),
        truth=truth,
        mask=mask,
        critic=lambda image: Verdict(compute_heads(image), tuple(compute_layers(image).values())),
        features=compute_layers,
        **fields,
    )


def reduce_loss(loss, *arrays, **options):
    value, weight = jax.jit(lambda *arrays: loss(make_inputs(*arrays), **options))(*arrays)
    return float((value * weight).sum() / weight.sum())


def compute_log_losses(real, fake):
    return -np.log(expit(real)) - np.log(1 - expit(fake))


GAN_FORMULAS = {
    "non_saturating": (lambda fake: -np.log(expit(fake)), compute_log_losses),
    "minimax": (lambda fake: np.log(1 - expit(fake)), compute_log_losses),
    "hinge": (lambda fake: -fake, lambda real, fake: np.maximum(0, 1 - real) + np.maximum(0, 1 + fake)),
    "least_squares": (lambda fake: (fake - 1) ** 2, lambda real, fake: (real - 1) ** 2 + fake**2),
}


@pytest.mark.parametrize("kind", GAN_FORMULAS)
def test_adversarial_losses(kind):
    generator, critic = GAN_FORMULAS[kind]
    heads = list(zip(compute_heads(TRUTH), compute_heads(RAW), strict=True))
    generator_loss = np.mean([generator(fake).mean() for _, fake in heads])
    critic_loss = np.mean([critic(real, fake).mean() / 2 for real, fake in heads])
    assert reduce_loss(adversarial.generator_loss, kind=kind) == pytest.approx(generator_loss, rel=1e-5)
    assert reduce_loss(adversarial.critic_loss, kind=kind) == pytest.approx(critic_loss, rel=1e-5)


def test_masked_adversarial_loss_weighs_logits_by_the_pooled_mask():
    masks = MASK, MASK.reshape(3, 4, 2, 6, 2, 1).mean((2, 4))
    expected = np.mean(
        [np.average(-x, weights=mask) for x, mask in zip(compute_heads(RAW), masks, strict=True)]
    )
    assert reduce_loss(adversarial.generator_loss, kind="hinge", masked=True) == pytest.approx(
        expected, rel=1e-5
    )


def test_masked_mean_pools_to_sizes_that_do_not_divide():
    columns = jnp.broadcast_to(jnp.arange(5.0)[:, None], (3, 3, 5, 1))
    value, weight = jax.jit(pixels.masked_mean)(columns, MASK)
    np.testing.assert_allclose(weight, MASK.mean((1, 2, 3)), atol=0.02)
    assert value[1] == pytest.approx(3, abs=0.15)


def test_log_error_uses_the_error_and_fidelity_of_each_example():
    fidelity = np.float32([2, 0.5, 1])
    value, weight = texture.log_error(
        make_inputs(whole=make_inputs(), scene=SimpleNamespace(fidelity=fidelity))
    )
    rms = [np.sqrt(np.mean((RAW - TRUTH)[i][MASK[i, ..., 0] > 0] ** 2)) for i in range(2)]
    np.testing.assert_allclose(value[:2], fidelity[:2] * np.log(np.hypot(rms, 0.02) / 0.02), rtol=1e-4)
    np.testing.assert_array_equal(weight, [1, 1, 0])


def test_masked_l1():
    error = np.abs(RAW - TRUTH)
    assert reduce_loss(pixels.masked_l1) == pytest.approx(error[MASK[..., 0] > 0].mean(), rel=1e-5)
    assert reduce_loss(pixels.masked_l1, over="visible", per="picture") == pytest.approx(
        (error * (1 - MASK)).mean(), rel=1e-5
    )
    assert reduce_loss(pixels.masked_l1, RAW[:2], TRUTH[:2], MASK[:2], over="picture") == pytest.approx(
        error[:2].mean() / MASK[:2].mean(), rel=1e-5
    )


@pytest.mark.parametrize("class_weights", [None, (1.0, 2.0, 5.0)])
def test_softmax_cross_entropy_skips_unlabelled_pixels_and_excluded_classes(class_weights):
    ids, known = TRUTH.argmax(-1), TRUTH[..., 0] > 0.2
    logits = np.where((ids == 0)[..., None] & (np.arange(3) == 2), -np.inf, RAW)
    nll = -np.take_along_axis(log_softmax(logits, -1), ids[..., None], -1)[..., 0]
    expected = np.average(nll, weights=np.array(class_weights or (1, 1, 1))[ids] * known * MASK[..., 0])
    found = reduce_loss(
        pixels.cross_entropy, logits, np.eye(3)[ids] * known[..., None], class_weights=class_weights
    )
    assert found == pytest.approx(expected, rel=1e-5)


def test_sigmoid_cross_entropy():
    logits, present = 8 * RAW[..., :1] - 4, TRUTH[..., :1] > 0.7
    nll = -np.log(np.where(present, expit(logits), 1 - expit(logits)))
    expected = np.average(nll, weights=np.where(present, 3, 1) * MASK)
    found = reduce_loss(pixels.cross_entropy, logits, np.float32(present), class_weights=(1, 3))
    assert found == pytest.approx(expected, rel=1e-5)


def test_total_variation():
    composite = np.where(MASK > 0, RAW, TRUTH)
    grown = scipy.ndimage.binary_dilation(MASK[..., 0], np.ones((1, 3, 3)))
    region = set(map(tuple, np.argwhere(grown)))
    steps = [
        np.abs(composite[b, y, x] - composite[beside]).sum()
        for b, y, x in region
        for beside in {(b, y + 1, x), (b, y, x + 1)} & region
    ]
    assert reduce_loss(pixels.total_variation) == pytest.approx(sum(steps) / composite.size, rel=1e-5)


@pytest.mark.parametrize("on", ["raw", "composite", "hole"])
def test_perceptual_and_style(on):
    ours = {"raw": RAW, "composite": np.where(MASK > 0, RAW, TRUTH), "hole": RAW * MASK}[on]
    ours, true = compute_layers(ours), compute_layers(TRUTH * MASK if on == "hole" else TRUTH)

    def gram(x):
        return np.einsum("bhwc,bhwd->bcd", x, x) / x[0].size

    perceptual = sum(np.abs(ours[name] - true[name]).mean() for name in LAYERS)
    style = sum(np.abs(gram(ours[name]) - gram(true[name])).mean() for name in LAYERS)
    assert reduce_loss(features.perceptual, layers=LAYERS, on=on) == pytest.approx(perceptual, rel=1e-5)
    assert reduce_loss(features.style, layers=LAYERS, on=on) == pytest.approx(style, rel=1e-4)
    if on == "raw":
        assert reduce_loss(adversarial.feature_matching) == pytest.approx(perceptual, rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        (adversarial.generator_loss, {"masked": True}),
        (adversarial.critic_loss, {"masked": True}),
        (adversarial.feature_matching, {}),
        (pixels.masked_l1, {"over": "picture"}),
        (pixels.cross_entropy, {}),
        (pixels.total_variation, {}),
        (features.perceptual, {"layers": LAYERS, "on": "hole"}),
        (features.style, {"layers": LAYERS, "on": "hole"}),
    ],
)
def test_bfloat16_and_empty_masks_give_finite_float32_terms(loss, options):
    def total(raw):
        term = loss(make_inputs(raw, TRUTH.astype(raw.dtype)), **options)
        return (term.value * term.weight).sum(), term

    gradient, term = jax.jit(jax.grad(total, has_aux=True))(RAW.astype(jnp.bfloat16))
    assert np.isfinite(np.float32(gradient)).all()
    for found, exact in zip(term, jax.jit(total)(RAW)[1], strict=True):
        assert (found.shape, found.dtype) == ((3,), np.float32)
        np.testing.assert_allclose(found, exact, rtol=0.02, atol=1e-3)


def test_losses_reject_invalid_options_and_shapes():
    with pytest.raises(InputError, match=r"'wasserstein'.*hinge"):
        adversarial.critic_loss(make_inputs(), kind="wasserstein")
    with pytest.raises(InputError, match=r"VGG layer 'relu3_4'.*fine"):
        features.style(make_inputs(), layers=("relu3_4",))
    with pytest.raises(ValueError, match="shapes"):
        pixels.masked_l1(make_inputs(truth=TRUTH[..., :1]))
    with pytest.raises(InputError, match="logits"):
        pixels.cross_entropy(make_inputs(logits=None))
    with pytest.raises(InputError, match="3 entries"):
        pixels.cross_entropy(make_inputs(), class_weights=(1, 2))
