"""A whole evaluation: validates the inputs, scores each method, and writes the tables and the report."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from etils import epath

from threegan_jax.errors import InputError
from threegan_jax.evaluation import formats, tables
from threegan_jax.evaluation.benchmark import Benchmark
from threegan_jax.evaluation.methods import Method
from threegan_jax.evaluation.metrics import select_metrics
from threegan_jax.evaluation.report import render_report
from threegan_jax.evaluation.scores import Scores, get_image_directory, save_scores
from threegan_jax.evaluation.scoring import load_metric_networks, score_method
from threegan_jax.evaluation.summary import Summary, summarize_scores
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.storage import parse_path


def evaluate(
    benchmark: Benchmark,
    methods: Sequence[Method | Scores],
    out: epath.PathLike,
    *,
    keep_pictures: bool = False,
    metrics: Sequence[str] | None = None,
) -> Summary:
    """Scores methods, and writes the tables and the report.

    Args:
        benchmark: from `open_benchmark`.
        methods: methods to score, or their earlier `Scores`. The report compares the first with the others.
        out: the output directory, local or in a bucket.
        keep_pictures: also write every result into `out`.
        metrics: the names of the metrics to compute; by default every built-in and registered one. Only the
            pretrained networks that they use are loaded.

    Returns:
        The estimates and paired differences that the tables show.
    """
    output_directory = parse_path(out)
    stored_formats = {
        name: x for scores in methods if isinstance(scores, Scores) for name, x in scores.formats.items()
    }
    selected = select_metrics(metrics, stored_formats)
    _check_names([method.name for method in methods])
    _check_inputs(benchmark, [method for method in methods if isinstance(method, Method)])
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"{output_directory} is a file; the output must be a directory")
    output_directory.mkdir(parents=True, exist_ok=True)
    get_networks = functools.cache(lambda: load_metric_networks(selected))

    def get_scores(method: Method | Scores) -> Scores:
        if isinstance(method, Scores):
            return replace(method, formats={x: method.formats[x] for x in selected if x in method.formats})
        image_directory = get_image_directory(output_directory, method.name) if keep_pictures else None
        scores = score_method(method, benchmark, selected, get_networks(), image_directory)
        save_scores(scores, benchmark, output_directory, keep_pictures)  # now, in case a later method fails
        return scores

    summary = summarize_scores(benchmark, [get_scores(method) for method in methods])
    if not summary.metrics:
        raise InputError(f"none of the methods has a value for {', '.join(selected)}")
    *overall_tables, interval_table = tables.make_tables(summary)
    for name, text in {
        "metrics.json": formats.format_metrics_json(summary),
        "details.json": formats.format_details_json(summary),
        "per_image.csv": formats.format_per_image_csv(summary),
        "summary.md": "\n".join(map(formats.format_markdown, overall_tables)),
        "table1.md": formats.format_markdown(interval_table),
        "table1.tex": formats.format_latex(interval_table),
        "report.html": render_report(summary),
    }.items():
        write_atomically(output_directory / name, text.encode(errors="backslashreplace"))
    return summary


def _check_names(names: list[str]) -> None:
    if not names:
        raise InputError("there is no method to score")
    folded = [name.casefold() for name in names]  # they become file names, and some file systems ignore case
    for name in names:
        if folded.count(name.casefold()) > 1:
            raise InputError(f"two methods are named {name!r}; rename one, as in NAME=PATH")


def _check_inputs(benchmark: Benchmark, methods: list[Method]) -> None:
    """Finds an invalid file before any method is scored."""
    for method in methods:
        if method.reads_labels and not method.check and not benchmark.has_labels:
            raise InputError(f"{method.name} needs the true labels, and {benchmark.directory} has no labels/")
    checks = [method.check for method in methods if method.check]

    def check_photo(stem: str) -> None:
        for case in benchmark.read_cases(stem):
            for check in checks:
                check(case)

    if checks:
        with ThreadPoolExecutor() as pool:
            list(pool.map(check_photo, benchmark.stems))
