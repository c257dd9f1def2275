"""`threegan prepare`."""

import argparse
from functools import partial
from pathlib import Path

from threegan_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a directory or archive of a public set or of your own photos; cmp, etrims, labelmefacade, "
        "tmbud, swiss, camvid, kitti, styles, monumai, shopfronts, mit or urban100, to download it; "
        "or procedural[:COUNT]",
    )
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="gets pack/ and tfds/")
    parser.add_argument("--skip-tfds", action="store_true", help="write only the pack, without TensorFlow")
    parser.add_argument("--skip-bad", action="store_true", help="list unreadable files and skip them")
    parser.add_argument(
        "--model", metavar="SNAPSHOT|WORKDIR", help="the segmenter that labels photos (default: shipped)"
    )
    own = parser.add_argument_group("your own photos")
    own.add_argument("--labels", type=Path, metavar="DIR", help="their labels (default: SOURCE/labels)")
    own.add_argument("--class-map", default="threegan", metavar="NAME|FILE", help="what those labels mean")
    own.add_argument("--segment", action="store_true", help="label the unlabelled ones with the segmenter")
    benchmark = parser.add_argument_group("benchmarks for `threegan evaluate`")
    benchmark.add_argument("--benchmark", metavar="DIR", help="write one from the façades")
    benchmark.add_argument("--street-benchmark", metavar="DIR", help="write one from tmbud's labelled photos")
    benchmark.add_argument("--benchmark-split", choices=("test", "validation"), default="test")
    downloads = parser.add_argument_group("downloads")
    downloads.add_argument(
        "--downloads", type=Path, default="~/.cache/threegan", metavar="DIR", help="default: %(default)s"
    )
    downloads.add_argument(
        "--mirror", metavar="URL", help="a server that has the archives under their own names"
    )


def run(args: argparse.Namespace) -> None:
    from etils import epath

    from threegan_jax.datasets.preparation import prepare
    from threegan_jax.datasets.preparation.discovery import Labelling
    from threegan_jax.inference.segmentation import has_segmenter, segment
    from threegan_jax.inference.snapshot import load_model

    if not has_segmenter(model := load_model(args.model)):
        raise InputError(f"--model must have a segmenter, and {args.model} has none")
    labeller = partial(segment, model=model)
    benchmarks = {prepare.FACADE_BENCHMARK: args.benchmark, prepare.STREET_BENCHMARK: args.street_benchmark}
    request = prepare.Request(
        sources=args.sources,
        output=epath.Path(args.output),
        labelling=Labelling(args.labels, args.class_map, labeller if args.segment else None, labeller),
        download_directory=args.downloads.expanduser(),
        mirror=args.mirror,
        benchmarks={name: epath.Path(path) for name, path in benchmarks.items() if path},
        benchmark_split=args.benchmark_split,
        skip_tfds=args.skip_tfds,
        skip_bad=args.skip_bad,
    )
    prepare.prepare_data(request)
