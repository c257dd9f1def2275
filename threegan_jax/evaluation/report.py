"""The HTML report: one file, with no script and no external resource."""

import base64
from html import escape

import cv2
import numpy as np

from threegan_jax.evaluation import charts
from threegan_jax.evaluation.scores import Scores
from threegan_jax.evaluation.summary import COVERAGE, Summary
from threegan_jax.evaluation.tables import Cell, Table, describe_method, make_tables

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; margin: 2em; }
h2 { margin: 1.8em 0 0.3em; }
p { max-width: 60em; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2em 0.5em; text-align: right; vertical-align: top; }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left; }
td { white-space: nowrap; }
thead, tbody { border-bottom: 1px solid #bbb; }
small { display: block; font-size: 11px; color: #666; font-weight: normal; }
.legend span { display: inline-block; margin-right: 1.5em; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(330px, 1fr)); gap: 1em; }
.charts svg { width: 100%; height: auto; }
.case { display: flex; flex-wrap: wrap; gap: 6px; }
figure { margin: 0; width: 256px; font-size: 14px; overflow-wrap: anywhere; }
img { display: block; width: 100%; }
"""


def render_report(summary: Summary) -> str:
    """Returns the HTML document."""
    benchmark = summary.benchmark
    title = escape(f"Evaluation on {benchmark.directory.resolve().name}")
    *overall_tables, interval_table = map(_render_table, make_tables(summary))
    legend = "".join(
        f"<span>{charts.draw_legend_key(i)} {escape(describe_method(s))}</span>"
        for i, s in enumerate(summary.scores)
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<style>{STYLE}</style>
<h1>{title}</h1>
<p>{len(benchmark.stems)} photos × {len(benchmark.intervals)} masks; fingerprint {benchmark.fingerprint}.</p>
{"".join(overall_tables)}
<h2>Metric against mask size</h2>
<p>Bands are {COVERAGE:.0%} intervals. Two may overlap although the paired difference is clear.</p>
<div class="legend">{legend}</div>
<div class="charts">{"".join(charts.draw_chart(summary, metric) for metric in summary.metrics)}</div>
{_render_gallery(summary)}
{interval_table}
</html>
"""


def _render_table(table: Table) -> str:
    def render_cell(cell: Cell) -> str:
        text = f"<b>{escape(cell.text)}</b>" if cell.bold else escape(cell.text)
        return f"<td>{text}<small>{cell.detail}</small></td>"

    header = "".join(f"<th>{escape(text)}</th>" for text in table.header)
    groups = (
        "".join(f"<tr>{''.join(map(render_cell, row))}</tr>\n" for row in group) for group in table.groups
    )
    bodies = "".join(f"<tbody>{group}</tbody>" for group in groups)
    return (
        f"<h2>{table.title}</h2><p>{escape(table.caption)}</p>"
        f'<div class="wide"><table><thead><tr>{header}</tr></thead>{bodies}</table></div>'
    )


def _render_gallery(summary: Summary) -> str:
    """Shows the first method's best, median and worst result in each interval, with the other methods'."""
    benchmark, first = summary.benchmark, summary.scores[0]
    names = [
        x
        for x in dict.fromkeys(("lpips", "psnr", *summary.metrics))
        if x in summary.metrics and x in first.sums
    ]
    if not names:
        return ""
    ranking = summary.metrics[names[0]]
    caption = f"Ranked within each interval by the {ranking.title} of {first.name}."
    if missing := [scores.name for scores in summary.scores if not scores.read_image]:
        caption += f" The images of {', '.join(missing)} were not kept when they were scored."
    parts = [f"<h2>Best, median and worst results</h2><p>{escape(caption)}</p>"]
    for mask_index, interval in enumerate(benchmark.intervals):
        totals, counts = first.sums[names[0]][:, mask_index].T
        costs = totals / np.where(counts, counts, 1) * (-1 if ranking.higher_is_better else 1)
        order = [index for index in np.argsort(costs, kind="stable") if counts[index]]
        ranks = {"Best": order[0], "Median": order[len(order) // 2], "Worst": order[-1]} if order else {}
        for rank, photo_index in ranks.items():
            case = benchmark.read_cases(benchmark.stems[photo_index])[mask_index]
            figures = [
                _render_figure(case.image, "Truth", case.stem),
                _render_figure(case.erase_hole().image, "Input", f"{case.mask.mean():.0%} masked"),
            ]
            for scores in summary.scores:
                if scores.read_image:
                    detail = _format_values(scores, names[:2], (photo_index, mask_index))
                    figures.append(_render_figure(scores.read_image(case), describe_method(scores), detail))
            parts.append(f'<h3>{rank} in {escape(interval)}</h3><div class="case">{"".join(figures)}</div>')
    return "\n".join(parts)


def _format_values(scores: Scores, names: list[str], index: tuple[int, int]) -> str:
    values = []
    for name in names:
        total, count = scores.sums[name][index] if name in scores.sums else (0, 0)
        if count:
            values.append(f"{scores.formats[name].title} {total / count:.{scores.formats[name].digits}f}")
    return ", ".join(values)


def _render_figure(image: np.ndarray, caption: str, detail: str) -> str:
    jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
    caption, detail = escape(caption), escape(detail)
    return f'<figure><img src="{source}" alt="{caption}">{caption}<small>{detail}</small></figure>'
