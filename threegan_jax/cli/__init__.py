"""The `threegan` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`.

Those modules import the rest of the package inside `run`, which keeps `--help` fast. A module may also define
`initialize()`, which runs before any `--plugin` is loaded.
"""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from threegan_jax import __version__
from threegan_jax.cli.compilation_cache import use_compilation_cache
from threegan_jax.cli.heap import keep_freed_memory
from threegan_jax.errors import InputError, RunError
from threegan_jax.plugins.loading import load_plugin

COMMANDS = {
    "demo": "remove the tree from a procedural façade and draw each step",
    "inpaint": "remove occluders from a photo or a directory of photos",
    "city": "remove occluders from the wall textures of a 3D city model",
    "edit": "review and correct the results in a browser",
    "segment": "write the class labels of a photo or a directory of photos",
    "prepare": "turn public sets and your own photos into training data",
    "train": "train a preset or your own config, or resume it",
    "export": "write a work directory's generators as a snapshot",
    "evaluate": "score models and result directories on a benchmark",
}
TRAINING_MODULES = {
    "clu",
    "ml_collections",
    "optax",
    "orbax",
    "tensorboard",
    "tensorflow",
    "tensorflow_datasets",
}


def _make_parser(command: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="threegan", description="Removes trees and other occluders from photos of building walls."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == command:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(subparser)
            if name in ("train", "export") or "--model" in subparser.format_usage():
                subparser.add_argument(
                    "--plugin",
                    action="append",
                    metavar="FILE|MODULE",
                    help="code that registers your own stages or metrics; may be repeated",
                )
            subparser.set_defaults(command_module=module)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = _make_parser(argv[0] if argv else None)
    args, rest = parser.parse_known_args(argv)
    if "overrides" in args:  # `--config.any.field=VALUE` cannot be declared ahead
        args.overrides = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if "jax" not in sys.modules:  # a program that has imported it keeps its own settings
        use_compilation_cache()
        keep_freed_memory()
    try:
        return _run_command(args) or 0
    except InputError as error:
        return _report_error(error, 2)
    except (RunError, OSError) as error:
        return _report_error(error, 1)
    except ModuleNotFoundError as error:
        if error.name not in TRAINING_MODULES:
            raise
        return _report_error(
            f"this needs {error.name}: install the `train` extra, as in pip install '.[train]'", 1
        )
    except KeyboardInterrupt:
        return _report_error("interrupted", 1)
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        detail = " ".join(str(error).split())[:200]
        advice = (
            "reduce a stage's `batch` or raise its `accumulate`"
            if argv[0] == "train"
            else "use a smaller input"
        )
        return _report_error(f"out of memory{f' ({detail})' if detail else ''}; free some, or {advice}", 1)


def _run_command(args: argparse.Namespace) -> int | None:
    if hasattr(args.command_module, "initialize"):
        args.command_module.initialize()
    for plugin in getattr(args, "plugin", None) or ():
        load_plugin(plugin)
    logger, handler = logging.getLogger("threegan_jax"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        return args.command_module.run(args)
    finally:
        logger.removeHandler(handler)


def _is_out_of_memory(error: Exception) -> bool:
    """XLA and OpenCV report it with their general exception types."""
    markers = ("RESOURCE_EXHAUSTED", "Out of memory", "Insufficient memory", "std::bad_alloc")
    return isinstance(error, MemoryError) or any(marker in str(error) for marker in markers)


def _report_error(cause: object, status: int) -> int:
    print(f"threegan: {cause}", file=sys.stderr)
    return status
