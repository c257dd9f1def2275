"""Averages the metrics of consecutive steps."""

from collections.abc import Iterable

from clu.metrics import Average

type Metrics = dict[str, Average]  # weighted means over the global batch, which can be merged over steps


def average_metrics(steps: Iterable[Metrics]) -> dict[str, float]:
    """Returns each metric's weighted mean over `steps`, without those whose total weight is zero."""
    merged: Metrics = {}
    for metrics in steps:
        merged = {name: Average.merge(merged[name], x) if merged else x for name, x in metrics.items()}
    return {name: float(x.compute()) for name, x in merged.items() if x.count != 0}


class MetricBuffer:
    """Holds the metrics of the steps since the last log record."""

    def __init__(self, batch_size: int, seconds: float) -> None:
        self._batch_size, self._flush_seconds = batch_size, seconds
        self._steps: list[Metrics] = []

    def append(self, metrics: Metrics) -> None:
        self._steps.append(metrics)

    def flush(self, seconds: float) -> dict[str, float]:
        """Empties the buffer, and returns the means and the throughput up to the training time `seconds`."""
        if not self._steps:
            return {}
        means = average_metrics(self._steps)
        if seconds > self._flush_seconds:
            means["pictures_per_second"] = (
                len(self._steps) * self._batch_size / (seconds - self._flush_seconds)
            )
        self._steps, self._flush_seconds = [], seconds
        return means
