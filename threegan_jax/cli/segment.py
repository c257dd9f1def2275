"""`threegan segment`."""

import argparse

from threegan_jax.cli.photo_options import add_photo_arguments, print_progress
from threegan_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_photo_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from threegan_jax.inference.segmentation import has_segmenter
    from threegan_jax.inference.snapshot import load_model
    from threegan_jax.jobs.planning import make_plan
    from threegan_jax.jobs.runner import run_plan
    from threegan_jax.jobs.tasks import Segment

    plan = make_plan(args.source, args.output, suffix=".png", shard=args.shard, overwrite=args.overwrite)
    model = load_model(args.model)
    if not has_segmenter(model):
        raise InputError("this model has no segmenter; omit --model to use the shipped one")
    run_plan(plan, Segment(), model, print_progress)
