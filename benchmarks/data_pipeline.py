"""Measures the throughput and memory of a prepared set, from stored bytes to augmented batches on the device.

    python benchmarks/data_pipeline.py DATA [--source tfds] [--batch 16] [--steps 300]
    python benchmarks/data_pipeline.py NEW_DIRECTORY --write 20000

`--write` only writes a TFDS set of that many photos, by repeating 50 procedural ones. Linux only.
"""

import argparse
import itertools
import resource
import time
from pathlib import Path

import jax
from etils import epath

from threegan_jax.cli.heap import keep_freed_memory
from threegan_jax.datasets import open_source, procedural
from threegan_jax.datasets.options import Options
from threegan_jax.datasets.stored import encode_ids
from threegan_jax.training.background import prefetch


def write_tfds_set(directory: Path, photo_count: int) -> None:
    from threegan_jax.datasets import tfds

    directory.mkdir(parents=True)
    writer = tfds.TfdsWriter(epath.Path(directory))
    samples = [procedural.make_sample(seed, 320) for seed in range(50)]
    records = [(x.make_entry(), tfds.encode_photo(x), encode_ids(x.labels), b"") for x in samples]
    for record in itertools.islice(itertools.cycle(records), photo_count):
        writer.add_photo("train", *record)
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="the output of `threegan prepare`")
    parser.add_argument("--source", default="tfds", choices=("tfds", "pack"))
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--write", type=int, metavar="COUNT")
    args = parser.parse_args()
    if args.write:
        write_tfds_set(Path(args.data), args.write)
        return
    keep_freed_memory()  # as `threegan train` does

    start_time = time.perf_counter()
    source = open_source(args.source, args.data, 0)
    batches = prefetch(source.batches("texture", Options(), 0, range(args.batch)))  # as the trainer does
    jax.block_until_ready(next(batches))
    print(f"{args.source}: first batch after {time.perf_counter() - start_time:.1f} s")

    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    for batch, _ in itertools.pairwise(itertools.islice(batches, args.steps + 1)):  # one batch is pending
        jax.block_until_ready(batch)
    seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    count = args.steps * args.batch
    print(f"{count / seconds:.0f} triples a second; {1000 * cpu_seconds / count:.2f} ms of CPU time each")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
