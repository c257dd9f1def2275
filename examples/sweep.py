"""Trains the texture stage once for each weight of one loss, and prints one table.

    python examples/sweep.py runs/sweep adversarial 0 0.02 0.2

Each run has its own work directory, so an interrupted sweep resumes.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from threegan_jax.training.config_file import load_config
from threegan_jax.training.run import train
from threegan_jax.training.validation import read_selection


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("loss")
    parser.add_argument("weights", type=float, nargs="+")
    parser.add_argument("--config", default="smoke")
    parser.add_argument("--data")
    args, overrides = parser.parse_known_args(argv)

    rows = {}
    for weight in args.weights:
        override = f"--config.stages.texture.losses.{args.loss}.weight={weight}"
        workdir = args.output_directory / f"{args.loss}={weight:g}"
        train(load_config(args.config, ["--config.order=texture", *overrides, override]), workdir, args.data)
        best = read_selection(workdir / "best" / "texture")
        rows[weight] = {"step": best["step"], **best["figures"]}

    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    print(f"| {args.loss} weight | {' | '.join(columns)} |")
    print("| --- " * (1 + len(columns)) + "|")
    for weight, row in rows.items():
        cells = (f"{row[name]:.6g}" if name in row else "" for name in columns)
        print(f"| {weight:g} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
