"""The text files of an evaluation: JSON, CSV, Markdown and LaTeX. Names are escaped in each."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable

import numpy as np

from threegan_jax import __version__
from threegan_jax.evaluation.metrics import DISTRIBUTION_METRICS
from threegan_jax.evaluation.summary import COVERAGE, RESAMPLES, Estimates, Summary
from threegan_jax.evaluation.tables import Cell, Table

VERSION = 1
LATEX_ESCAPES = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a row's closing \\, a bracket or a star would be read as its argument
        "*": "{*}",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "–": "--",
    }
)


def format_metrics_json(summary: Summary) -> str:
    """Returns `{method: {row: {metric: value}}}`, with the row's number of results as "count"."""
    methods = {
        name: {
            row: {metric: estimate.value for metric, estimate in estimates.items()}
            | {"count": summary.count_results(row)}
            for row, estimates in rows.items()
        }
        for name, rows in summary.figures.items()
    }
    return json.dumps(methods, indent=2, allow_nan=False) + "\n"


def format_details_json(summary: Summary) -> str:
    """Returns the settings, every confidence interval, and every pair's differences."""

    def to_dicts(rows: Estimates) -> dict[str, object]:
        return {row: {metric: e._asdict() for metric, e in x.items()} for row, x in rows.items()}

    details = {
        "version": VERSION,
        "threegan": __version__,
        "benchmark": {"fingerprint": summary.benchmark.fingerprint, "photos": len(summary.benchmark.stems)},
        "bootstrap": {"resamples": RESAMPLES, "coverage": COVERAGE},
        "methods": {
            s.name: {
                "labels": s.labels,
                "altered_outside_hole": s.altered_count,
                "figures": to_dicts(summary.figures[s.name]),
            }
            for s in summary.scores
        },
        "differences": [
            {"of": a, "less": b, "figures": to_dicts(x)} for (a, b), x in summary.differences.items()
        ],
    }
    return json.dumps(details, indent=1, allow_nan=False) + "\n"


def format_per_image_csv(summary: Summary) -> str:
    """Returns one line for each method and result."""
    benchmark, text = summary.benchmark, io.StringIO()
    metrics = [metric for metric in summary.metrics if metric not in DISTRIBUTION_METRICS]
    writer = csv.writer(text)
    writer.writerow(["method", "labels", "interval", "image", "mask_share", *metrics])
    for scores, (photo, mask) in itertools.product(
        summary.scores, np.ndindex(benchmark.mask_fractions.shape)
    ):
        names = scores.name, scores.labels, benchmark.intervals[mask], benchmark.stems[photo]
        sums = [scores.sums[m][photo, mask] if m in scores.sums else (0, 0) for m in metrics]
        values = [f"{total / count:.7g}" if count else "" for total, count in sums]
        writer.writerow(
            [*map(_escape_formula, names), f"{benchmark.mask_fractions[photo, mask]:.4f}", *values]
        )
    return text.getvalue()


def format_markdown(table: Table) -> str:
    """Returns a pipe table, after a paragraph with its title and caption."""

    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _collapse_whitespace(text))

    def format_cell(cell: Cell) -> str:
        return f"{'**' * cell.bold}{escape(cell.text)}{'**' * cell.bold} {cell.detail}".strip()

    rule = ["---"] * 2 + ["---:"] * (len(table.header) - 2)
    rows: list[Iterable[str]] = [map(escape, table.header), rule]
    rows += [map(format_cell, row) for group in table.groups for row in group]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"**{table.title}.** {escape(table.caption)}", "", *lines, ""])


def format_latex(table: Table) -> str:
    """Returns a table float that needs no package."""

    def escape(text: str) -> str:
        return _collapse_whitespace(text).translate(LATEX_ESCAPES)

    def format_row(row: Iterable[Cell]) -> str:
        return " & ".join(rf"\textbf{{{escape(c.text)}}}" if c.bold else escape(c.text) for c in row) + r" \\"

    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(table.caption)}}}",
        rf"\begin{{tabular}}{{ll{'r' * (len(table.header) - 2)}}}",
        r"\hline",
    ]
    for group in [[list(map(Cell, table.header))], *table.groups]:
        lines += [*map(format_row, group), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", r"\end{table}", ""])


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _escape_formula(text: str) -> str:
    """A spreadsheet evaluates a cell that starts with one of these characters."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
