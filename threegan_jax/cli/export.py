"""`threegan export`."""

import argparse
import sys

from threegan_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workdir", metavar="WORKDIR", help="the directory of a `threegan train` run")
    parser.add_argument("-o", "--output", required=True, metavar="SNAPSHOT", help="the directory to write")
    parser.add_argument(
        "--which",
        choices=("best", "last"),
        default="best",
        help="each stage's selected generator (default), or the one in its newest checkpoint",
    )


def run(args: argparse.Namespace) -> None:
    from threegan_jax.inference.snapshot import RUN_RECORD, load_model, save_model
    from threegan_jax.storage import parse_path

    if (parse_path(args.output) / RUN_RECORD).exists():
        raise InputError(f"{args.output} is a work directory; a snapshot there would hide its later training")
    if args.which == "last":
        from threegan_jax.training.last_model import load_last_model

        model = load_last_model(args.workdir)
    else:
        model = load_model(args.workdir)
    save_model(model, args.output)
    print(f"wrote {', '.join(model.architectures)} to {args.output}", file=sys.stderr)
