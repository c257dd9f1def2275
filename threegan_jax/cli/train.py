"""`threegan train`."""

import argparse

from threegan_jax.cli.compilation_cache import disable_default_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        required=True,
        metavar="PRESET|FILE",
        help="default, cpu, finetune, segmenter, smoke, paper, edgeconnect, partial_conv, or a .py file",
    )
    parser.add_argument(
        "--workdir", required=True, metavar="DIR", help="the run's directory; reuse it to resume"
    )
    parser.add_argument(
        "--data", metavar="DIR", help="what `threegan prepare` wrote, or a directory of photos"
    )
    parser.epilog = "--config.any.field=VALUE changes a field, as in --config.stages.texture.batch=4."
    parser.set_defaults(overrides=[])


def initialize() -> None:
    """Joins a multi-process job. It runs before a plugin or a config file can use a device."""
    import jax

    from threegan_jax.training.cluster import join_cluster

    join_cluster()
    if jax.distributed.is_initialized() and jax.process_count() > 1:
        disable_default_cache()


def run(args: argparse.Namespace) -> None:
    from threegan_jax.training.config_file import load_config
    from threegan_jax.training.run import train

    train(load_config(args.config), args.workdir, args.data, args.overrides)
