"""`threegan inpaint`."""

import argparse

from threegan_jax.cli.photo_options import (
    add_inpaint_arguments,
    add_photo_arguments,
    get_sidecar_sources,
    make_inpaint_task,
    print_progress,
)
from threegan_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_photo_arguments(parser)
    add_inpaint_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from threegan_jax.jobs.planning import make_plan

    plan = make_plan(
        args.source,
        args.output,
        sidecars=get_sidecar_sources(args),
        steps=args.steps,
        report=args.report,
        suffix=args.format and f".{args.format}",
        shard=args.shard,
        overwrite=args.overwrite,
    )
    task = make_inpaint_task(args)

    # These import JAX, so they follow the validation of the arguments.
    from threegan_jax.inference.segmentation import has_segmenter
    from threegan_jax.inference.snapshot import load_model
    from threegan_jax.jobs.runner import run_plan

    model = load_model(args.model)
    if args.mask is None and args.labels is None and not has_segmenter(model):
        raise InputError("this model has no segmenter to detect occluders; pass --mask or --labels")
    run_plan(plan, task, model, print_progress)
