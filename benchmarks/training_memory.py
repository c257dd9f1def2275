"""Prints the resident memory of a run at each validation. Linux only.

    python benchmarks/training_memory.py /tmp/memory --config smoke --config.stages.texture.steps=2000

Other arguments go to `threegan train`. The directory must be new.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("workdir")
    args, arguments = parser.parse_known_args()
    command = [sys.executable, "-m", "threegan_jax", "train", "--workdir", args.workdir, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            if validation := re.match(r"\w+: step \d+", line):
                kibibytes = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
                print(f"{validation[0]}: {int(kibibytes) / 1024:.0f} MiB", flush=True)
            else:
                sys.stderr.write(line)
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
