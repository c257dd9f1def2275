"""`threegan evaluate`."""

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Methods appear in the order given, and the report compares the first with each of the others. "
        "With none, the shipped model is scored. LABELS is a value of --labels."
    )
    parser.add_argument("benchmark", metavar="BENCHMARK", help="a directory with images/, masks/ and labels/")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="local or in a bucket")
    for kind, metavar, summary in (
        ("model", "[NAME=]MODEL[:LABELS]", "telea, prior, votes, shipped, a snapshot or a work directory"),
        ("results", "[NAME=]DIR[:LABELS]", "another tool's results, at DIR/<interval>/<stem>.png"),
        ("scores", "DIR|FILE", "an earlier output directory, or one file in its scores/"),
    ):
        parser.add_argument(
            f"--{kind}",
            dest="methods",
            action="append",
            type=lambda text, kind=kind: (kind, text),  # type: ignore[misc]
            metavar=metavar,
            help=f"{summary}; may be repeated",
        )
    parser.add_argument(
        "--labels",
        choices=("none", "predicted", "true", "layout"),
        help="what trained models are given: no labels, their segmenter's, the benchmark's outside the hole, "
        "or as an oracle inside it too (default: predicted if the model has a segmenter, else none)",
    )
    parser.add_argument(
        "--metrics",
        type=lambda text: [name.strip() for name in text.split(",") if name.strip()],
        metavar="NAME,...",
        help="compute only these, such as psnr,ssim; only lpips, fid and kid need a download (default: all)",
    )
    parser.add_argument("--limit", type=int, metavar="N", help="score only N photos, each with all its masks")
    parser.add_argument("--keep-pictures", action="store_true", help="write the results into DIR/pictures/")


def run(args: argparse.Namespace) -> None:
    from threegan_jax.evaluation import evaluate, formats, load_scores, naming, open_benchmark, tables
    from threegan_jax.evaluation.methods import Method
    from threegan_jax.evaluation.scores import Scores

    benchmark = open_benchmark(args.benchmark, args.limit)
    methods: list[Method | Scores] = []
    for kind, text in args.methods or [("model", "shipped")]:
        if kind == "scores":
            methods += load_scores(text, benchmark)
        else:
            methods.append(
                naming.parse_model(text, args.labels) if kind == "model" else naming.parse_results(text)
            )
    summary = evaluate(
        benchmark, methods, args.output, keep_pictures=args.keep_pictures, metrics=args.metrics
    )
    print(formats.format_markdown(tables.make_overall_table(summary)))
    print(f"The report is {args.output.rstrip('/')}/report.html", file=sys.stderr)
