"""`threegan demo`: runs `inpaint` on a procedural photo, or `city` on a procedural model."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from threegan_jax.cli.photo_options import add_model_argument, print_progress
from threegan_jax.errors import InputError

if TYPE_CHECKING:
    from threegan_jax.inference.snapshot import Model

HEIGHT, WIDTH = 512, 512


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("demo"), metavar="DIR", help="default: demo"
    )
    parser.add_argument("--seed", type=int, default=0, help="the seed of the façades and trees (default: 0)")
    parser.add_argument("--city", action="store_true", help="clean a small 3D model instead of a photo")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that were modified, or that threegan did not write",
    )
    add_model_argument(parser)


def run(args: argparse.Namespace) -> None:
    if args.seed < 0:
        raise InputError(f"--seed must be >= 0, got {args.seed}")

    from threegan_jax.inference.snapshot import load_model

    (_run_city_demo if args.city else _run_photo_demo)(args, load_model(args.model))


def _run_photo_demo(args: argparse.Namespace, model: Model) -> None:
    from threegan_jax import classes
    from threegan_jax.datasets.procedural import make_occluded_facade
    from threegan_jax.image_files.png import encode_png_array
    from threegan_jax.inference.chain import needs_labels
    from threegan_jax.inference.segmentation import has_segmenter
    from threegan_jax.jobs.discovery import STEPS
    from threegan_jax.jobs.outputs import OutputWriter
    from threegan_jax.jobs.planning import Job, JobPlan
    from threegan_jax.jobs.runner import run_plan
    from threegan_jax.jobs.tasks import Inpaint

    facade = make_occluded_facade(args.seed, HEIGHT, WIDTH)
    photo_path, sidecars = args.output / "photo.png", {}
    with OutputWriter([args.output], overwrite=args.overwrite) as writer:
        writer.write(photo_path, encode_png_array(facade.photo))
        if not has_segmenter(model):
            print_progress("This model has no segmenter, so it is given the mask of the tree.")
            sidecars["mask"] = args.output / "given-mask.png"
            writer.write(sidecars["mask"], encode_png_array(facade.mask))
            if needs_labels(model):
                sidecars["labels"] = args.output / "given-labels.png"
                writer.write(sidecars["labels"], encode_png_array(facade.labels, classes.PALETTE))
    steps = {step: args.output / f"{step}.png" for step in STEPS}
    job = Job(photo_path, Path(photo_path.name), args.output / "result.png", sidecars, steps)
    run_plan(JobPlan([job], overwrite=args.overwrite), Inpaint(), model, print_progress)
    print_progress(f"See {steps['overview']}")


def _run_city_demo(args: argparse.Namespace, model: Model) -> None:
    from threegan_jax.city.planning import ReadOptions, make_city_plan
    from threegan_jax.city.procedural import encode_obj, make_procedural_city
    from threegan_jax.city.runner import run_city_plan
    from threegan_jax.inference.segmentation import has_segmenter
    from threegan_jax.jobs.outputs import OutputWriter
    from threegan_jax.jobs.tasks import Inpaint

    if not has_segmenter(model):
        raise InputError("--city needs a model with a segmenter")
    source = args.output / "city"
    with OutputWriter([source], overwrite=args.overwrite) as writer:
        for name, content in encode_obj(make_procedural_city(args.seed)).items():
            writer.write(source / name, content)
    plan = make_city_plan(source, args.output / "city-clean", ReadOptions(), steps=args.output / "city-steps")
    run_city_plan(plan, Inpaint(wall=True), model, print_progress, overwrite=args.overwrite)
