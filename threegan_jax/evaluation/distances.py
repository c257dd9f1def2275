"""Distances between two sets of Inception features: FID and KID."""

import numpy as np


def fid(features_a: np.ndarray, features_b: np.ndarray) -> float:
    """Computes the Fréchet distance between Gaussians fitted to two sets of features.

    With covariances AᵀA and BᵀB, the trace of their product's root is the sum of the singular values
    of ABᵀ. That needs no matrix square root, which is ill-conditioned with fewer samples than features.

    Args:
        features_a, features_b: (N, D) and (M, D), for any N, M > 1.

    Returns:
        The squared distance.
    """
    (mean_a, a), (mean_b, b) = _fit_gaussian(features_a), _fit_gaussian(features_b)
    cross_trace = np.linalg.svd(a @ b.T, compute_uv=False).sum()
    return max(0.0, float(np.sum((mean_a - mean_b) ** 2) + np.sum(a**2) + np.sum(b**2) - 2 * cross_trace))


def kid(results: np.ndarray, truths: np.ndarray, draws: np.ndarray | None = None) -> np.ndarray:
    """Computes the unbiased squared MMD with the cubic kernel.

    Pairs from the same photo are excluded: a result shares most pixels with its own truth, so they would
    make the estimate negative.

    Args:
        results: (photos, masks, D) features.
        truths: (photos, D) features.
        draws: (..., photos), how often each photo occurs in each bootstrap sample; by default, once.

    Returns:
        (...), one estimate for each sample; NaN for a sample of one photo.
    """
    by_mask = results.astype(np.float64).swapaxes(0, 1)
    truths = truths.astype(np.float64)
    among_results = sum(_apply_kernel(a, b) for a in by_mask for b in by_mask) / len(by_mask) ** 2
    across = sum(_apply_kernel(a, truths) for a in by_mask) / len(by_mask)
    pairs = among_results + _apply_kernel(truths, truths) - 2 * across
    np.fill_diagonal(pairs, 0)
    draws = np.ones(len(truths)) if draws is None else draws
    with np.errstate(invalid="ignore"):
        return np.sum(draws @ pairs * draws, axis=-1) / (draws.sum(-1) ** 2 - np.sum(draws**2, axis=-1))


def _fit_gaussian(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean, and a factor R of the covariance RᵀR with at most min(N, D) rows."""
    features = features.astype(np.float64)
    mean = features.mean(0)
    return mean, np.linalg.qr((features - mean) / np.sqrt(len(features) - 1), mode="r")


def _apply_kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a @ b.T / a.shape[-1] + 1) ** 3
