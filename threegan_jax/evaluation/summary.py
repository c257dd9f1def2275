"""Metrics by method and table row, with bootstrap intervals, and paired differences between methods."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from threegan_jax.evaluation.benchmark import OVERALL, Benchmark
from threegan_jax.evaluation.distances import fid, kid
from threegan_jax.evaluation.scores import Scores
from threegan_jax.plugins.metrics import MetricFormat

RESAMPLES = 2000
COVERAGE = 0.95
QUANTILES = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # FID has no interval: resampling repeats images, which biases it
    high: float | None = None


type Estimates = dict[str, dict[str, Estimate]]  # by row, then metric; a metric that does not apply is absent


@dataclass(frozen=True)
class Summary:
    benchmark: Benchmark
    scores: Sequence[Scores]
    figures: dict[str, Estimates]  # by method
    differences: dict[
        tuple[str, str], Estimates
    ]  # the first method's values minus the second's, for each pair

    @property
    def metrics(self) -> dict[str, MetricFormat]:
        """The metrics for which at least one method has a value."""
        formats = {name: x for scores in self.scores for name, x in scores.formats.items()}
        return {
            name: x
            for name, x in formats.items()
            if any(name in rows[OVERALL] for rows in self.figures.values())
        }

    def count_results(self, row: str) -> int:
        return self.benchmark.mask_fractions[:, self.benchmark.rows[row]].size


def summarize_scores(benchmark: Benchmark, scores: Sequence[Scores]) -> Summary:
    """Resamples photos, because one photo's masks are not independent, identically for every method."""
    photo_count = len(benchmark.stems)
    resamples = np.random.default_rng(0).multinomial(
        photo_count, np.full(photo_count, 1 / photo_count), RESAMPLES
    )
    draws = np.vstack([np.ones(photo_count), resamples])
    samples = {
        x.name: {row: _compute_samples(x, intervals, draws) for row, intervals in benchmark.rows.items()}
        for x in scores
    }
    estimates = {
        name: {row: _compute_estimates(x) for row, x in rows.items()} for name, rows in samples.items()
    }
    differences = {
        (a, b): {
            row: _compute_estimates(_subtract_samples(samples[a][row], samples[b][row]))
            for row in benchmark.rows
        }
        for a, b in itertools.combinations(samples, 2)
    }
    return Summary(benchmark, scores, estimates, differences)


def _compute_samples(scores: Scores, intervals: slice, draws: np.ndarray) -> dict[str, np.ndarray]:
    """Returns, by metric, its value on all photos and then in each resample (NaN where it has none)."""
    truths, results = scores.features[:, 0], scores.features[:, 1:][:, intervals]
    samples = {}
    for metric in scores.formats:
        if metric == "fid":
            samples[metric] = np.array([fid(np.concatenate(results), truths)])
        elif metric == "kid":
            samples[metric] = kid(results, truths, draws)
        elif metric in scores.sums:
            totals, counts = (draws @ scores.sums[metric][:, intervals].sum(1)).T
            if counts[0]:
                samples[metric] = totals / np.where(counts, counts, np.nan)
    return samples


def _subtract_samples(a: dict[str, np.ndarray], b: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {metric: a[metric] - b[metric] for metric in a if metric in b}


def _compute_estimates(samples: dict[str, np.ndarray]) -> dict[str, Estimate]:
    estimates = {}
    for metric, values in samples.items():
        bounds = np.nanquantile(values[1:], QUANTILES).tolist() if values.size > 1 else ()
        estimates[metric] = Estimate(float(values[0]), *bounds)
    return estimates
