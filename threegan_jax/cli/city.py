"""`threegan city`."""

import argparse
from pathlib import Path

from threegan_jax.cli.photo_options import (
    add_inpaint_arguments,
    add_job_arguments,
    add_model_argument,
    get_sidecar_sources,
    make_inpaint_task,
    print_progress,
)
from threegan_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Masks, labels and edits are directories, with files named like those under --steps."
    parser.add_argument(
        "source", type=Path, metavar="MODEL|DIR", help="CityGML, CityJSON, OBJ, glTF, GLB or 3D Tiles"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="the directory of the cleaned copy"
    )
    add_model_argument(parser)
    add_job_arguments(parser)
    geometry = parser.add_argument_group("how to read the model")
    geometry.add_argument(
        "--up", type=str.lower, choices=("x", "y", "z"), help="default: y for glTF, and detected for OBJ"
    )
    geometry.add_argument(
        "--unit", type=float, default=1.0, metavar="METRES", help="the length of one unit (default: 1)"
    )
    geometry.add_argument(
        "--theme", metavar="NAME", help="the CityGML or CityJSON appearance (default: the photographs)"
    )
    add_inpaint_arguments(parser, for_photos=False)


def run(args: argparse.Namespace) -> None:
    from threegan_jax.city.planning import ReadOptions, make_city_plan

    if args.mask == "alpha":
        raise InputError("--mask must be a directory: a wall's transparency is its outline")
    plan = make_city_plan(
        args.source,
        args.output,
        ReadOptions(args.up, args.unit, args.theme),
        steps=args.steps,
        report=args.report,
        sidecars=get_sidecar_sources(args),
    )
    task = make_inpaint_task(args)

    # These import JAX, so they follow the validation of the arguments.
    from threegan_jax.city.runner import run_city_plan
    from threegan_jax.inference.snapshot import load_model

    model = load_model(args.model)
    run_city_plan(plan, task, model, print_progress, shard=args.shard, overwrite=args.overwrite)
