"""`threegan edit`."""

import argparse
import contextlib
import copy
import signal
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING

from threegan_jax.cli.photo_options import (
    add_inpaint_arguments,
    add_photo_arguments,
    get_sidecar_sources,
    make_inpaint_task,
    print_progress,
)
from threegan_jax.errors import InputError
from threegan_jax.image_files.directories import FORMATS

if TYPE_CHECKING:
    from threegan_jax.editor.workspace import Run, Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Edits are stored in --edits, which defaults to the directory OUT-edits beside OUT. The source may "
        "also be a city model, with the options of its `city` run; --steps then defaults to OUT-steps."
    )
    add_photo_arguments(parser)
    server = parser.add_argument_group("the server")
    server.add_argument(
        "--port", type=_parse_port, metavar="N", help="0 for any free port (default: 8733, if it is free)"
    )
    server.add_argument("--no-browser", action="store_true", help="only print the address of the page")
    add_inpaint_arguments(parser)
    geometry = parser.add_argument_group("for a city model, as in `threegan city`")
    geometry.add_argument("--up", type=str.lower, choices=("x", "y", "z"))
    geometry.add_argument("--unit", type=float, default=1.0, metavar="METRES")
    geometry.add_argument("--theme", metavar="NAME")


def run(args: argparse.Namespace) -> None:
    from threegan_jax.editor.server import bind_socket, create_server, get_url

    with bind_socket(args.port) as listener:
        workspace = load_workspace(args)

        from threegan_jax.editor.app import create_app

        server, url = create_server(create_app(workspace), listener), get_url(listener)
        print_progress(f"Storing edits in {workspace.run.edits_directory}. Press Ctrl+C to stop.")
        print(url, flush=True)
        if not args.no_browser:  # some browsers block until they exit
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):  # a shell's background jobs ignore SIGINT
                signal.signal(number, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            server.run()


def load_workspace(args: argparse.Namespace) -> Workspace:
    """Plans the work as `inpaint` or `city` does, creates the directory of edits, and loads the model."""
    from threegan_jax.editor import sources

    args = copy.copy(args)
    args.edits = args.edits or _get_sibling_directory(args.output, "edits")
    if args.edits.is_file():
        raise InputError(f"--edits must be a directory, got the file {args.edits}")
    if (steps := sources.find_steps_directory(args.source)) is None:
        is_city = sources.is_city_model(args.source, args.output)
        run = _load_city_run(args) if is_city else _load_photo_run(args)
    elif sources.read_city_receipts(args.output):
        args.source, args.steps = sources.read_model_directory(steps) or args.source, steps
        run = _load_city_run(args)
    else:  # the walls as photos: saving writes images, and a later `city --edits` changes the model
        args.source, args.wall, args.labels = steps / "wall", True, args.labels or steps / "segmentation"
        run = _load_photo_run(args, steps / sources.STEPS_REPORT_NAME)

    from threegan_jax.editor.workspace import Workspace

    return Workspace(run)


def _load_photo_run(args: argparse.Namespace, earlier_report: Path | None = None) -> Run:
    from threegan_jax.jobs.planning import make_plan

    plan = make_plan(
        args.source,
        args.output,
        sidecars={role: path for role, path in get_sidecar_sources(args).items() if role != "edits"},
        steps=args.steps,
        report=args.report,
        suffix=args.format and f".{args.format}",
        shard=args.shard,
        overwrite=args.overwrite,
    )
    if not plan.jobs:
        raise InputError(f"this --shard of {args.source} has no photos")
    task = make_inpaint_task(args)

    # These import JAX, so they follow the validation of the arguments.
    from threegan_jax.editor.photo_run import PhotoRun
    from threegan_jax.inference.segmentation import has_segmenter
    from threegan_jax.inference.snapshot import load_model

    model = load_model(args.model)
    if args.mask is None and args.labels is None and not has_segmenter(model):
        raise InputError("this model has no segmenter to detect occluders; pass --mask or --labels")
    for message in plan.messages:
        print_progress(message)
    args.edits.mkdir(parents=True, exist_ok=True)
    return PhotoRun(plan, task, model, args.output, args.edits, earlier_report)


def _load_city_run(args: argparse.Namespace) -> Run:
    from threegan_jax.city.planning import ReadOptions, make_city_plan

    if args.format or args.mask == "alpha" or args.shard[1] > 1:
        raise InputError(f"{args.source} is a city model, so --format, --shard and --mask alpha do not apply")
    args.wall, steps = True, args.steps or _get_sibling_directory(args.output, "steps")
    args.edits.mkdir(parents=True, exist_ok=True)
    options = ReadOptions(args.up, args.unit, args.theme)
    plan = make_city_plan(
        args.source, args.output, options, steps=steps, report=args.report, sidecars=get_sidecar_sources(args)
    )
    task = make_inpaint_task(args)

    from threegan_jax.editor.city_run import CityRun
    from threegan_jax.inference.snapshot import load_model

    return CityRun(plan, task, load_model(args.model), steps, args.overwrite, print_progress)


def _get_sibling_directory(output: Path, tag: str) -> Path:
    """Returns OUT-`tag`. It is outside `output`, so deleting the outputs to recompute them loses no edit."""
    output = output.resolve()
    is_file = output.suffix.lower() in FORMATS and not output.is_dir()
    return output.parent / f"{output.stem if is_file else output.name}-{tag}"


def _parse_port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be an integer from 0 to 65535, got {text!r}")
    return int(text)
