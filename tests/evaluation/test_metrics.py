"""Each figure against scikit-image, SciPy or a sum written out in full."""

import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from skimage.color import rgb2gray
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from threegan_jax import classes
from threegan_jax.datasets.procedural import make_occluded_facade
from threegan_jax.evaluation import Benchmark, fid, kid, mae, psnr, ssim
from threegan_jax.evaluation.metrics import compute_edge_sums, compute_label_sums, find_known_pixels
from threegan_jax.evaluation.scores import Scores
from threegan_jax.evaluation.summary import summarize_scores
from threegan_jax.networks import lpips


@pytest.mark.parametrize("size", [(51, 51), (96, 150), (256, 256)])
def test_pixel_metrics_equal_scikit_images(size):
    facade = make_occluded_facade(3, *size)
    result, truth = facade.photo, facade.truth
    a, b = rgb2gray(result), rgb2gray(truth)
    assert ssim(result, truth) == pytest.approx(
        structural_similarity(a, b, win_size=51, data_range=1), abs=1e-9
    )
    assert psnr(result, truth) == pytest.approx(peak_signal_noise_ratio(b, a, data_range=1), abs=1e-9)
    assert mae(result, truth) == pytest.approx(np.abs(a - b).sum() / (a + b).sum(), abs=1e-12)


def test_perfect_black_result_has_finite_metrics():
    black = np.zeros((60, 60, 3), np.uint8)
    assert (mae(black, black), ssim(black, black), psnr(black, black)) == (0, 1, 100)


def test_fid_equals_the_reference_formula_with_many_samples():
    rng = np.random.default_rng(0)
    a, b = (rng.normal(shift, 1, (n, 12)) @ rng.normal(size=(12, 12)) for shift, n in ((0, 200), (0.3, 90)))
    cov_a, cov_b = np.cov(a.T), np.cov(b.T)
    root = scipy.linalg.sqrtm(cov_a @ cov_b).real
    assert fid(a, b) == pytest.approx(
        np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(cov_a + cov_b - 2 * root)
    )


def test_fid_is_exact_with_fewer_samples_than_features():
    rng = np.random.default_rng(1)
    a = rng.normal(size=(10, 2048))
    centred = a - a.mean(0)
    assert fid(a, a) == pytest.approx(0, abs=1e-8)
    assert fid(a, a + 0.5) == pytest.approx(2048 * 0.25)
    assert fid(centred, 3 * centred) == pytest.approx(4 * a.var(0, ddof=1).sum())
    # Turning few features into many changes no distance, so the well-posed case is the reference.
    few_a, few_b = rng.normal(size=(30, 5)), rng.normal(1, 2, size=(20, 5))
    turn = scipy.linalg.orth(rng.normal(size=(2048, 5))).T
    assert fid(few_a @ turn, few_b @ turn) == pytest.approx(fid(few_a, few_b))


def test_kid_is_the_mean_over_pairs_of_different_photos():
    rng = np.random.default_rng(2)
    results, truths = rng.normal(1, 1, (4, 3, 6)), rng.normal(size=(4, 6))

    def written_out(photos):
        def k(x, y):
            return (x @ y / 6 + 1) ** 3

        return np.mean(
            [
                k(x, y) + k(truths[i], truths[j]) - k(x, truths[j]) - k(y, truths[i])
                for i, j in itertools.product(photos, photos)
                for x, y in itertools.product(results[i], results[j])
                if i != j
            ]
        )

    assert kid(results, truths) == pytest.approx(written_out([0, 1, 2, 3]))
    assert kid(results, truths, np.array([[2, 0, 1, 1]])) == pytest.approx([written_out([0, 0, 2, 3])])
    assert kid(truths[:, None], truths) == pytest.approx(0, abs=1e-12)


def test_labels_count_only_where_the_hidden_class_is_known():
    wall, window = classes.WALL, classes.WINDOW
    truth = np.array([[wall, window, window, wall, classes.VEGETATION, classes.UNLABELLED, window]])
    actual = np.array([[wall, window, wall, window, window, window, window]])
    hole = np.arange(7)[None] < 6
    assert compute_label_sums(actual, truth, hole & find_known_pixels(truth)) == {
        "label_accuracy": (2, 4),
        "window_iou": (1, 3),
    }


def test_edges_match_within_two_pixels():
    truth, actual = np.zeros((2, 10, 30), bool)
    truth[:, [5, 15]] = actual[:, [7, 18, 25]] = True
    region = np.zeros_like(truth)
    region[:4] = True
    assert compute_edge_sums(actual, truth, region) == {"edge_precision": (4, 12), "edge_recall": (4, 8)}


def test_intervals_resample_photos_and_differences_are_paired():
    rng = np.random.default_rng(3)
    photos = 200
    benchmark = Benchmark(Path(), tuple(map(str, range(photos))), ("a", "b"), False, np.ones((photos, 2)), "")
    by_photo, gain = rng.normal(20, 4, photos), rng.normal(0.1, 0.05, photos)

    def make_scores(name, values):
        """A photo's two masks score the same, so they must count as one sample."""
        sums = np.stack([values, np.ones(photos)], -1)[:, None].repeat(2, 1)
        return Scores(name, "none", {"psnr": sums}, rng.normal(size=(photos, 3, 4)), 0, None)

    summary = summarize_scores(
        benchmark, [make_scores("better", by_photo + gain), make_scores("plain", by_photo)]
    )

    for figures, values in (
        (summary.figures["plain"], by_photo),
        (summary.differences["better", "plain"], gain),
    ):
        error = scipy.stats.sem(values)
        expected = values.mean(), *scipy.stats.norm.interval(0.95, values.mean(), error)
        assert figures["all"]["psnr"] == pytest.approx(expected, abs=0.25 * error)


def test_lpips_has_a_finite_float32_gradient_at_dead_features():
    dead = {
        layer: jnp.zeros((1, 2, 2, len(w)), jnp.bfloat16) for layer, w in lpips.load_linear_weights().items()
    }
    alive = {layer: x + 1 for layer, x in dead.items()}
    distance, gradient = jax.jit(jax.value_and_grad(lambda x: lpips.lpips_distance(x, alive)[0]))(dead)
    assert distance.dtype == jnp.float32
    assert distance == pytest.approx(sum(w.mean() for w in lpips.load_linear_weights().values()), rel=1e-5)
    assert all(jnp.isfinite(x).all() for x in gradient.values())
