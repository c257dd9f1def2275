"""Line charts of a metric against mask size, as inline SVG."""

import io
from html import escape

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from threegan_jax.evaluation.summary import Summary

# Okabe and Ito's palette, which colour-blind readers can distinguish. Further methods repeat it with dashes.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
DASHES = ((), (3, 1.5), (1, 1.5))  # in line widths
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "threegan",  # reproducible element ids
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw_legend_key(index: int) -> str:
    """Returns an SVG sample of the line of the method at `index`."""
    color, dashes = _get_line_style(index)
    dash_array = " ".join(str(2 * x) for x in dashes) or "none"
    stroke = f'stroke="{color}" stroke-width="2" stroke-dasharray="{dash_array}"'
    return f'<svg width="28" height="10"><path d="M0 5H28" {stroke}/></svg>'


def draw_chart(summary: Summary, metric: str) -> str:
    """Returns an SVG element with one line for each method, and a band for its confidence interval."""
    title, higher_is_better, _ = summary.metrics[metric]
    intervals = sorted(
        zip(100 * summary.benchmark.mask_fractions.mean(0), summary.benchmark.intervals, strict=True)
    )
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((4.2, 2.8), layout="constrained")
        axes = figure.subplots()
        for index, rows in enumerate(summary.figures.values()):
            points = [(x, *rows[row][metric]) for x, row in intervals if metric in rows[row]]
            x, value, low, high = np.array(points, float).reshape(-1, 4).T  # a missing bound becomes NaN
            color, dashes = _get_line_style(index)
            axes.plot(x, value, marker="o", markersize=4, color=color, linestyle=(0, dashes))
            axes.fill_between(x, low, high, color=color, alpha=0.1, linewidth=0)
        axes.set_title(f"{title}, {'higher' if higher_is_better else 'lower'} is better", loc="left")
        axes.set_xlabel("% of the image masked")
        axes.set_xlim(left=0)
        axes.grid(axis="y", color="#dddddd")
        file = io.StringIO()
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return f'<svg role="img" aria-label="{escape(title)}"{file.getvalue().partition("<svg")[2]}'


def _get_line_style(index: int) -> tuple[str, tuple[float, ...]]:
    cycle, color_index = divmod(index, len(COLORS))
    return COLORS[color_index], DASHES[cycle % len(DASHES)]
