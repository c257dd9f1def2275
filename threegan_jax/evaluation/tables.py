"""The tables, as plain text in cells. `formats` and `report` escape them and lay them out."""

from typing import NamedTuple

from threegan_jax.evaluation.benchmark import OVERALL
from threegan_jax.evaluation.methods import LABEL_MODES
from threegan_jax.evaluation.metrics import DISTRIBUTION_METRICS
from threegan_jax.evaluation.scores import Scores
from threegan_jax.evaluation.summary import COVERAGE, Estimate, Summary
from threegan_jax.plugins.metrics import MetricFormat


class Cell(NamedTuple):
    text: str
    detail: str = ""  # a confidence interval, in smaller type
    bold: bool = False


class Table(NamedTuple):
    title: str
    caption: str
    header: list[str]  # the first two columns name the row
    groups: list[list[list[Cell]]]  # of rows, with a rule between groups


def make_tables(summary: Summary) -> list[Table]:
    """Returns the overall table, the paired differences if there are two methods, and the interval table."""
    paired = [make_paired_table(summary)] if summary.differences else []
    return [make_overall_table(summary), *paired, make_interval_table(summary)]


def make_overall_table(summary: Summary) -> Table:
    """Returns each method's metrics over all masks."""
    columns = [_make_method_cells(summary, OVERALL, metric, intervals=True) for metric in summary.metrics]
    rows = [
        [Cell(scores.name), Cell(LABEL_MODES[scores.labels]), *cells]
        for scores, *cells in zip(summary.scores, *columns, strict=True)
    ]
    caption = f"{COVERAGE:.0%} bootstrap intervals are in brackets, and the best value is bold."
    if summary.metrics.keys() & DISTRIBUTION_METRICS:
        caption += (
            f" FID and KID compare {summary.count_results(OVERALL)} results with "
            f"{len(summary.benchmark.stems)} true images."
        )
    if any(scores.labels == "layout" for scores in summary.scores):
        caption += (
            " An oracle layout is the true labels inside the hole too, so it is never marked as the best."
        )
    if "edge_recall" in summary.metrics:
        caption += " Each model's edges are compared with the kind of edges that it is trained on."
    for scores in summary.scores:
        if scores.altered_count:
            caption += (
                f" {scores.name} changed pixels outside the hole in {scores.altered_count} results; "
                "the metrics include them."
            )
    header = ["Method", "Labels given", *map(_format_heading, summary.metrics.values())]
    return Table("All masks", caption, header, [rows])


def make_paired_table(summary: Summary) -> Table:
    """Returns the first method's metrics minus each other method's."""
    first, *others = summary.scores
    formats = {name: x for name, x in summary.metrics.items() if name in summary.figures[first.name][OVERALL]}
    rows = []
    for other in others:
        differences = summary.differences[first.name, other.name][OVERALL]
        cells = [_make_difference_cell(x, differences.get(name)) for name, x in formats.items()]
        rows.append([Cell(other.name), Cell(LABEL_MODES[other.labels]), *cells])
    caption = (
        f"{describe_method(first)} minus each other method, on the same images, over all masks. "
        f"A difference is bold if its {COVERAGE:.0%} interval excludes zero."
    )
    header = ["Against", "Labels given", *map(_format_heading, formats.values())]
    return Table("Paired differences", caption, header, [rows])


def make_interval_table(summary: Summary) -> Table:
    """Returns the metrics by mask size, in the layout of the paper's table 1."""
    groups = []
    for metric, metric_format in summary.metrics.items():
        rows: list[list[Cell]] = []
        for row in summary.benchmark.rows:
            name = f"{row} (n = {summary.count_results(row)})" if metric in DISTRIBUTION_METRICS else row
            heading = "" if rows else _format_heading(metric_format)
            rows.append([Cell(heading), Cell(name), *_make_method_cells(summary, row, metric)])
        groups.append(rows)
    caption = "Masks are grouped by the percentage of the image that they cover."
    if summary.metrics.keys() & DISTRIBUTION_METRICS:
        caption += (
            f" FID and KID compare n results with {len(summary.benchmark.stems)} true images; "
            "FID is comparable only at equal n."
        )
    return Table("By mask size", caption, ["Metric", "Mask", *map(describe_method, summary.scores)], groups)


def describe_method(scores: Scores) -> str:
    """Returns the method's name, with the labels that it was given."""
    return f"{scores.name} (labels: {LABEL_MODES[scores.labels]})"


def _format_heading(metric_format: MetricFormat) -> str:
    return f"{metric_format.title} {'↑' if metric_format.higher_is_better else '↓'}"


def _make_method_cells(summary: Summary, row: str, metric: str, intervals: bool = False) -> list[Cell]:
    """Returns one cell for each method. An oracle is never the best."""
    metric_format = summary.metrics[metric]
    estimates = [summary.figures[scores.name][row].get(metric) for scores in summary.scores]
    candidates = [
        x for x, scores in zip(estimates, summary.scores, strict=True) if x and scores.labels != "layout"
    ]
    select_best = max if metric_format.higher_is_better else min
    best = select_best(x.value for x in candidates) if len(candidates) > 1 else None
    cells = [
        _make_cell(metric_format, x, bold=x in candidates and x.value == best) if x else Cell("–")
        for x in estimates
    ]
    return cells if intervals else [cell._replace(detail="") for cell in cells]


def _make_difference_cell(metric_format: MetricFormat, estimate: Estimate | None) -> Cell:
    if estimate is None:
        return Cell("–")
    return _make_cell(metric_format, estimate, bold=(estimate.low or 0) * (estimate.high or 0) > 0, sign="+")


def _make_cell(metric_format: MetricFormat, estimate: Estimate, bold: bool, sign: str = "") -> Cell:
    spec = f"{sign}z.{metric_format.digits}f"
    detail = "" if estimate.low is None else f"[{estimate.low:{spec}}, {estimate.high:{spec}}]"
    return Cell(f"{estimate.value:{spec}}", detail, bold)
