"""Times `threegan city` on the Tokyo sample, and counts the walls that it changes.

    python benchmarks/city.py tokyo-citygml2 -o results
    python benchmarks/city.py tokyo-citygml2 -o results --copies 10 --no-networks

The sample is 15 buildings of 533946111_bldg_6697_op.gml from Project PLATEAU (Chiyoda 2023, CC BY 4.0).
Other options are passed to `threegan city`.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from threegan_jax.jobs.report import read_report

# Model-labelled from the upright walls: the triangle index in the name of each wall that shows a tree.
TREE_WALLS = {
    *(872, 894, 2086, 2196, 2782, 3140, 3142, 3150, 7502, 7556),
    *(7620, 7732, 7781, 8276, 8343, 9235, 9275, 9450, 9474),
}


def replicate_model(sample, directory, copy_count):
    """Writes one CityGML file with `copy_count` copies of the sample, each with its own images."""
    (model,), (images,) = sample.glob("*.gml"), sample.glob("*_appearance")
    text = model.read_text(encoding="utf-8-sig")
    start = re.search("<(app:appearanceMember|core:cityObjectMember)", text).start()
    end = text.rindex("</core:CityModel>")
    directory.mkdir(parents=True)
    with (directory / model.name).open("w", encoding="utf-8") as file:
        file.write(text[:start])
        for index in range(copy_count):
            shutil.copytree(images, directory / f"{index}_{images.name}")
            members = re.sub('(gml:id="|[">]#)', rf"\1c{index}", text[start:end])
            file.write(members.replace(images.name, f"{index}_{images.name}"))
        file.write(text[end:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new directory")
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--no-networks", action="store_true", help="only read, rectify and copy")
    args, options = parser.parse_known_args()
    source, report = args.output / "input", args.output / "report.jsonl"
    replicate_model(args.sample, source, args.copies)
    if args.no_networks:
        from threegan_jax.inference.snapshot import make_prior_model, save_model

        save_model(make_prior_model(), args.output / "prior")
        (args.output / "masks").mkdir()
        options += ["--model", args.output / "prior", "--mask", args.output / "masks"]
    command = [sys.executable, "-m", "threegan_jax", "city", source, "-o", args.output / "output"]
    start = time.perf_counter()
    with subprocess.Popen([*command, "--report", report, *options]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("threegan city failed")
    records = read_report(report).values()
    print(
        f"{len(records)} walls: {time.perf_counter() - start:.0f} s, "
        f"{usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 1024:.0f} MiB"
    )
    if args.copies == 1 and not args.no_networks:
        filled = {int(Path(record["wall"]).stem[-6:]) for record in records if record["status"] == "filled"}
        print(f"filled {len(filled & TREE_WALLS)} of {len(TREE_WALLS)} walls with trees")
        print(f"changed {len(filled - TREE_WALLS)} of {len(records) - len(TREE_WALLS)} other walls")


if __name__ == "__main__":
    main()
