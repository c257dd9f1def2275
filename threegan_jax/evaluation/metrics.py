"""The metrics of one result. Images are (H, W, 3) uint8, and the paper's three metrics compare their luma."""

from collections.abc import Sequence

import cv2
import numpy as np

from threegan_jax import classes
from threegan_jax.errors import InputError, get_choice
from threegan_jax.plugins.metrics import BUILTIN_METRICS, CUSTOM_METRICS, MetricFormat
from threegan_jax.stages.metrics import LUMA_WEIGHTS

SSIM_WINDOW = 51
PERFECT_PSNR = 100.0  # replaces infinity, which has no mean and is not JSON
EDGE_TOLERANCE = 2  # pixels
DISTRIBUTION_METRICS = ("fid", "kid")  # computed from Inception features, for a set of images

type SumCount = tuple[float, float]  # a table row's value is the sum of the first over the sum of the second


def select_metrics(names: Sequence[str] | None, stored: dict[str, MetricFormat]) -> dict[str, MetricFormat]:
    """Returns the formats of `names`. None selects all built-in, registered and `stored` metrics."""
    formats = BUILTIN_METRICS | stored | {name: metric.format for name, metric in CUSTOM_METRICS.items()}
    if names is not None and not names:
        raise InputError(f"no metric is selected; choose from {', '.join(formats)}")
    return {name: get_choice("metric", name, formats) for name in names or formats}


def mae(result: np.ndarray, truth: np.ndarray) -> float:
    """Computes the paper's MAE, which is not the usual mean absolute error.

    Args:
        result, truth: (H, W, 3) uint8.

    Returns:
        Σ|a − b| / Σ(a + b) over their luma a and b.
    """
    a, b = compute_luma(result), compute_luma(truth)
    return float(np.abs(a - b).sum() / max((a + b).sum(), 1e-12))


def psnr(result: np.ndarray, truth: np.ndarray) -> float:
    """Computes the peak signal-to-noise ratio of the luma.

    Args:
        result, truth: (H, W, 3) uint8.

    Returns:
        Decibels, at most PERFECT_PSNR.
    """
    squared_error = np.mean((compute_luma(result) - compute_luma(truth)) ** 2)
    return float(-10 * np.log10(max(squared_error, 10 ** (-PERFECT_PSNR / 10))))


def ssim(result: np.ndarray, truth: np.ndarray) -> float:
    """Computes the structural similarity of the luma.

    Args:
        result, truth: (H, W, 3) uint8, with H and W >= SSIM_WINDOW.

    Returns:
        The mean over every complete 51×51 window, with uniform weights and sample covariance.
    """
    a, b = compute_luma(result), compute_luma(truth)
    valid = (slice(SSIM_WINDOW // 2, -(SSIM_WINDOW // 2)),) * 2
    mean_a, mean_b, squares, product = (
        cv2.blur(x, (SSIM_WINDOW, SSIM_WINDOW))[valid] for x in (a, b, a * a + b * b, a * b)
    )
    bessel = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1)
    variances, covariance = bessel * (squares - mean_a**2 - mean_b**2), bessel * (product - mean_a * mean_b)
    luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    return float(np.mean(luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)))


def find_known_pixels(labels: np.ndarray) -> np.ndarray:
    """Returns the (H, W) mask of pixels whose true class is known: labelled, and not behind vegetation."""
    return (labels != classes.UNLABELLED) & (labels != classes.VEGETATION)


def compute_label_sums(result: np.ndarray, truth: np.ndarray, region: np.ndarray) -> dict[str, SumCount]:
    """Returns the label metrics of (H, W) class ids, within the (H, W) bool `region`."""
    predicted, expected = result[region], truth[region]
    windows = predicted == classes.WINDOW, expected == classes.WINDOW
    return {
        "label_accuracy": (np.sum(predicted == expected), len(expected)),
        "window_iou": (np.logical_and(*windows).sum(), np.logical_or(*windows).sum()),
    }


def compute_edge_sums(result: np.ndarray, truth: np.ndarray, region: np.ndarray) -> dict[str, SumCount]:
    """Returns the precision and recall of (H, W) bool edges in `region`, within EDGE_TOLERANCE pixels."""

    def count_matches(edges: np.ndarray, others: np.ndarray) -> SumCount:
        is_near = cv2.dilate(others.astype(np.uint8), np.ones((2 * EDGE_TOLERANCE + 1,) * 2, np.uint8)) > 0
        return np.sum(edges & region & is_near), np.sum(edges & region)

    return {"edge_precision": count_matches(result, truth), "edge_recall": count_matches(truth, result)}


def compute_luma(image: np.ndarray) -> np.ndarray:
    """Returns the (H, W) Rec. 709 luma in [0, 1] of an (H, W, 3) uint8 image."""
    return cv2.transform(image.astype(np.float64), np.array([LUMA_WEIGHTS]) / 255)
