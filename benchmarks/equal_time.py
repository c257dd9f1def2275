"""Trains every preset's GANs for the same time, and `default` once more without the prior's copies.

    python benchmarks/equal_time.py DATA RUNS [--minutes 3] [--batch 2] [--only paper] [--config.FIELD=X]

It resumes, and ends by printing the `threegan evaluate` command that compares the runs.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

OURS = {"edges": 0.05, "labels": 0.15, "texture": 0.8}
VGG16 = "stages.texture.vgg=timm/vgg16.tv_in1k"  # one download for all, in place of the published VGG-19
STYLE_LAYERS = "stages.texture.losses.style.options.layers=('relu2_2','relu3_3','relu4_3','relu5_2')"
# Each run's preset, its stages' fractions of the time, and further fields.
RUNS = {
    "default": ("default", OURS, []),
    "no_prior": ("default", OURS, ["stages.texture.model.copies=false"]),
    "paper": ("paper", dict.fromkeys(OURS, 1 / 3), [VGG16]),
    "edgeconnect": ("edgeconnect", {"edges": 0.5, "texture": 0.5}, [VGG16, STYLE_LAYERS]),
    "partial_conv": ("partial_conv", {"texture": 1}, []),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="what `threegan prepare` wrote")
    parser.add_argument("runs", type=Path, help="the directory for the work directories")
    parser.add_argument("--minutes", type=float, default=3, help="for each run, without compiling")
    parser.add_argument("--batch", type=int, default=2, help="0 keeps each preset's own")
    parser.add_argument("--only", default=",".join(RUNS))
    args, overrides = parser.parse_known_args()

    evaluate = ["threegan", "evaluate", "BENCHMARK", "-o", "report", "--labels", "true"]
    for name in args.only.split(","):
        preset, fractions, fields = RUNS[name]
        fields = [
            *fields,
            f"order={','.join(fractions)}",
            *(f"stages.{stage}.minutes={fraction * args.minutes}" for stage, fraction in fractions.items()),
            *(f"stages.*.{x}" for x in ("validations=1", "validation_count=2", "validation_batch=2")),
            *([f"stages.*.batch={args.batch}"] if args.batch else []),
        ]
        train = ["train", "--config", preset, "--data", args.data, "--workdir", args.runs / name]
        command = [sys.executable, "-m", "threegan_jax", *train, *(f"--config.{x}" for x in fields)]
        subprocess.run([*command, *overrides], check=True)
        evaluate += ["--model", f"{name}={args.runs / name}"]
    print(shlex.join(evaluate))


if __name__ == "__main__":
    main()
