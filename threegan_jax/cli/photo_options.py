"""Options shared by the commands that process photos or walls. Importing this module imports no NumPy."""

import argparse
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from threegan_jax.errors import InputError
from threegan_jax.image_files.directories import FORMATS

if TYPE_CHECKING:
    from threegan_jax.jobs.tasks import Inpaint


def add_photo_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the source, `--output`, `--model`, `--shard` and `--overwrite`."""
    parser.add_argument(
        "source", type=Path, metavar="IMAGE|DIR", help="JPEG, PNG, TIFF, WebP, HEIC, AVIF or JPEG 2000"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="a directory, or for one photo a file"
    )
    add_model_argument(parser)
    add_job_arguments(parser)


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    """Adds `--model`."""
    parser.add_argument("--model", metavar="SNAPSHOT|WORKDIR", help="default: the shipped weights")


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds `--shard`, parsed as (index, count) with the index from 0, and `--overwrite`."""
    parser.add_argument(
        "--shard",
        type=_parse_shard,
        default=(0, 1),
        metavar="I/N",
        help="process one of N parts of the input; count I from 0 or from 1, as your job array does",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that were modified, or that threegan did not write",
    )


def add_inpaint_arguments(parser: argparse.ArgumentParser, *, for_photos: bool = True) -> None:
    """Adds the options that `get_sidecar_sources` and `make_inpaint_task` read, `--steps` and `--report`.

    Args:
        parser: of a subcommand.
        for_photos: False for `city`, which has no `--format`, and always sets `--wall`.
    """
    _add_mask_arguments(parser.add_argument_group("what to remove"), for_photos)
    fill = parser.add_argument_group("how to fill")
    if for_photos:
        fill.add_argument(
            "--wall",
            action="store_true",
            help="the image, or its opaque part, is one wall: remove every occluder, and draw only wall",
        )
    else:
        parser.set_defaults(wall=True, format=None)
    fill.add_argument("--avoid", type=Path, metavar="FILE|DIR", help="a mask of pixels that are never copied")
    fill.add_argument(
        "--variant",
        type=_parse_nonnegative,
        default=0,
        metavar="N",
        help="another plausible fill; each is deterministic (default: 0)",
    )
    fill.add_argument("--labels", type=Path, metavar="FILE|DIR", help="the classes in the image as taken")
    fill.add_argument("--layout", type=Path, metavar="FILE|DIR", help="the classes to draw behind the mask")
    fill.add_argument(
        "--class-map",
        default="threegan",
        metavar="NAME|FILE",
        help="the meaning of their values: threegan (default), ids, cmp, ecp, etrims, labelmefacade, "
        "artdeco, or a JSON file",
    )
    fill.add_argument("--edits", type=Path, metavar="DIR", help="the corrections that `threegan edit` saved")
    outputs = parser.add_argument_group("what to write")
    if for_photos:
        outputs.add_argument(
            "--format",
            type=str.lower,
            choices=[suffix[1:] for suffix in FORMATS],
            help="default: each photo's own, and PNG for HEIC and AVIF",
        )
    outputs.add_argument("--steps", type=Path, metavar="DIR", help="mask, edges, labels and an overview")
    outputs.add_argument(
        "--report", type=Path, metavar="FILE", help="one JSON line an image, with a confidence"
    )


def _add_mask_arguments(group: argparse._ArgumentGroup, for_photos: bool) -> None:
    source = group.add_mutually_exclusive_group()
    source.add_argument(
        "--mask",
        metavar="FILE|DIR",
        help="marks the pixels to fill" + "; `alpha` uses the photo's own transparency" * for_photos,
    )
    source.add_argument(
        "--remove",
        type=lambda text: tuple(name.strip().lower() for name in text.split(",")),
        default=("vegetation",),
        metavar="CLASS,...",
        help="without --mask, what to detect: any of vegetation, vehicle, person and pole, or another class "
        "(default: vegetation)",
    )
    group.add_argument("--invert-mask", action="store_true", help="fill the background of --mask instead")
    group.add_argument("--add-mask", type=Path, metavar="FILE|DIR", help="a mask of more pixels to fill")
    group.add_argument("--keep", type=Path, metavar="FILE|DIR", help="a mask of pixels that are never filled")
    group.add_argument(
        "--dilate",
        type=int,
        metavar="PX",
        help="dilate the mask (default: 0 for --mask, and scaled to the image for a detected mask)",
    )


def get_sidecar_sources(args: argparse.Namespace) -> dict[str, Path]:
    """Returns the files and directories of masks, labels and edits in `args`, by role."""
    sources = {
        "mask": None if args.mask == "alpha" else args.mask,
        "labels": args.labels,
        "layout": args.layout,
        "add-mask": args.add_mask,
        "keep": args.keep,
        "avoid": args.avoid,
        "edits": args.edits,
    }
    return {role: Path(path) for role, path in sources.items() if path is not None}


def make_inpaint_task(args: argparse.Namespace) -> Inpaint:
    """Validates the options of `add_inpaint_arguments`, imports JAX, and returns their task."""
    from threegan_jax.image_files.class_maps import load_class_map
    from threegan_jax.inference.masks.targets import parse_targets

    if args.invert_mask and args.mask is None:
        raise InputError("--invert-mask needs --mask")
    if args.dilate is not None and args.dilate < 0:
        raise InputError(f"--dilate must be >= 0, got {args.dilate}")
    parse_targets(args.remove)
    class_map = load_class_map(args.class_map)

    from threegan_jax.jobs.tasks import Inpaint

    return Inpaint(
        remove=args.remove,
        dilate=args.dilate,
        alpha_mask=args.mask == "alpha",
        invert_mask=args.invert_mask,
        class_map=class_map,
        format=args.format and FORMATS[f".{args.format}"],
        wall=args.wall,
        variant=args.variant,
    )


def print_progress(message: str) -> None:
    """Prints `message` to stderr."""
    print(message, file=sys.stderr)


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} must be I/N with I from 0 to N, such as 3/10")
    return int(match[1]) % int(match[2]), int(match[2])


def _parse_nonnegative(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be an integer >= 0, got {text!r}")
    return int(text)
