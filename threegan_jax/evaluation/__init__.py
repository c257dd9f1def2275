"""Scores methods on a benchmark, and writes the tables and the report. See docs/evaluation.md."""

from threegan_jax.evaluation.benchmark import Benchmark, Case, open_benchmark
from threegan_jax.evaluation.comparison import evaluate
from threegan_jax.evaluation.distances import fid, kid
from threegan_jax.evaluation.methods import Fill, Method, from_model, from_results, telea
from threegan_jax.evaluation.metrics import mae, psnr, ssim
from threegan_jax.evaluation.scores import load_scores
from threegan_jax.plugins.metrics import register_metric

__all__ = [
    "Benchmark",
    "Case",
    "Fill",
    "Method",
    "evaluate",
    "fid",
    "from_model",
    "from_results",
    "kid",
    "load_scores",
    "mae",
    "open_benchmark",
    "psnr",
    "register_metric",
    "ssim",
    "telea",
]
