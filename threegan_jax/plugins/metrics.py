"""Users' metrics, which both validation and `evaluate` compute on each filled image."""

import math
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from threegan_jax.errors import InputError

type MetricFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], float | None]


class MetricFormat(NamedTuple):
    """How tables and charts show a metric."""

    title: str
    higher_is_better: bool
    digits: int


class CustomMetric(NamedTuple):
    function: MetricFunction
    format: MetricFormat


BUILTIN_METRICS = {
    "mae": MetricFormat("MAE", False, 4),
    "ssim": MetricFormat("SSIM", True, 4),
    "psnr": MetricFormat("PSNR", True, 2),
    "fid": MetricFormat("FID", False, 2),
    "lpips": MetricFormat("LPIPS", False, 4),
    "kid": MetricFormat("KID", False, 5),
    "label_accuracy": MetricFormat("Label accuracy", True, 3),
    "window_iou": MetricFormat("Window IoU", True, 3),
    "edge_precision": MetricFormat("Edge precision", True, 3),
    "edge_recall": MetricFormat("Edge recall", True, 3),
}
# Other keys of metrics.jsonl, metrics.json, per_image.csv and the score files, and values of `select`.
_RESERVED_NAMES = {
    *("version", "split", "step", "seconds", "error", "last", "count", "features"),
    *("method", "labels", "interval", "image", "mask_share"),
}
CUSTOM_METRICS: dict[str, CustomMetric] = {}


def register_metric(
    name: str, function: MetricFunction, *, higher_is_better: bool = False, title: str = "", digits: int = 4
) -> None:
    """Adds a metric to the texture stage's validation and to `evaluate`. Both report its mean over images.

    Args:
        name: its key in logs and tables: a letter, then letters, digits and underscores.
        function: `function(result, truth, mask)` on NumPy arrays: two (H, W, 3) uint8 images, and an (H, W)
            bool array that is true in the hole. It returns a number, or None or NaN to skip the image.
        higher_is_better: the direction in which tables mark the best value.
        title: its column heading; `name` by default.
        digits: the decimal places shown in tables.
    """
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError(f"a metric's name must be a letter and then letters, digits or _, got {name!r}")
    if name in BUILTIN_METRICS or name in _RESERVED_NAMES:
        raise InputError(f"the metric name {name!r} is reserved; choose another")
    CUSTOM_METRICS[name] = CustomMetric(function, MetricFormat(title or name, higher_is_better, digits))


def compute_custom_metrics(
    names: Iterable[str], result: np.ndarray, truth: np.ndarray, mask: np.ndarray
) -> dict[str, float]:
    """Returns the finite values of the registered metrics `names` on one image."""
    values = {}
    for name in names:
        value = CUSTOM_METRICS[name].function(result.copy(), truth.copy(), mask.copy())
        if value is None:
            continue
        if np.ndim(value):
            raise InputError(f"the metric {name!r} must return one number, got shape {np.shape(value)}")
        if math.isfinite(value):
            values[name] = float(value)
    return values
