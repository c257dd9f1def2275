"""Times this package beside the peer, EdgeConnect in PyTorch. Needs torch and the train extra.

    python benchmarks/speed.py [--device gpu] [--rows chain paper default] [--json speed.json]

Each worker has a process of its own, so the two libraries share nothing and one failure costs one line.
All compile and warm up side by side. They are timed in interleaved rounds, with inputs on the device.
"""

import argparse
import contextlib
import json
import math
import multiprocessing
import os
import signal
import statistics
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from threegan_jax.cli.heap import keep_freed_memory

ROWS = ("chain", "paper", "cpu", "default")
ROUND_SECONDS = 0.4  # a round repeats its work for about this long, and waits for the device once
PEAK_TFLOPS = {"NVIDIA H100 80GB HBM3": 989.0, "NVIDIA H200": 989.0}  # dense bfloat16


class Job(NamedTuple):
    method: str  # "peer", or our preset
    work: str  # "chain" or "step"
    dtype: str
    batch: int | None  # None is the preset's

    @property
    def compiles(self) -> bool:
        return self.method == "peer" and self.dtype == "bfloat16"

    def __str__(self) -> str:
        return f"{self.method} {self.work}, {self.dtype}{' + torch.compile' * self.compiles}"


def plan_jobs(args: argparse.Namespace) -> list[Job]:
    """Returns the jobs in timing order: each eager peer first, and the compiled peers last."""
    gpu = args.device == "gpu"
    chain_batch, step_batch = (32, args.batch) if gpu else (1, args.batch or 2)
    fastest = "bfloat16" if gpu else "float32"  # the trainer's choice
    chain_preset, jobs = "default" if gpu else "cpu", []
    if "chain" in args.rows:
        jobs += [Job("peer", "chain", "float32", chain_batch)]
        jobs += [
            Job(chain_preset, "chain", dtype, chain_batch) for dtype in dict.fromkeys(("float32", fastest))
        ]
    if presets := [row for row in args.rows if row != "chain"]:
        jobs += [Job("peer", "step", "float32", step_batch or 8)]
        jobs += [Job(preset, "step", fastest, step_batch) for preset in presets]
    compiled = [job._replace(dtype="bfloat16") for job in jobs if job.method == "peer"]
    return jobs + (compiled if args.compile else [])


def run_worker(job: Job, device: str, parent: Connection) -> None:
    """Warms up, reports that, and then times one round for each request."""
    os.setpgrp()  # so that a compiler's own processes end with it
    keep_freed_memory()  # as the commands do; the peer gets it too
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if device == "cpu":
        os.environ.update(JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="")
    if job.method == "peer":
        import peer

        start, wait, metadata = peer.make_workload(job.work == "step", job.batch, job.compiles, device)
    else:
        import jax
        import ours

        jax.devices(device)  # fails if there is none
        if job.work == "chain":
            start, wait, metadata = ours.make_chain_workload(job.method, job.batch, job.dtype)
        else:
            start, wait, metadata = ours.make_step_workload(job.method, job.batch, job.dtype)

    def time_iterations(count: int) -> float:
        start_time = time.perf_counter()
        for _ in range(count):
            start()
        wait()
        return (time.perf_counter() - start_time) / count

    time_iterations(3 if device == "gpu" or job.work == "chain" else 1)
    parent.send("warm")
    count, seconds = 0, []
    while parent.recv():
        count = count or math.ceil(ROUND_SECONDS / time_iterations(1))
        seconds.append(time_iterations(count))
        parent.send("timed")
    parent.send(metadata | {"seconds": seconds})


class Worker:
    def __init__(self, job: Job, device: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.job, (self.pipe, child_pipe) = job, context.Pipe()
        self.process = context.Process(target=run_worker, args=(job, device, child_pipe))
        self.process.start()
        child_pipe.close()

    def receive_message(self, timeout: float | None) -> Any:
        """Returns the worker's next message, or None after reporting its failure or timeout."""
        try:
            if self.pipe.poll(timeout):
                return self.pipe.recv()
            print(f"{self.job}: not measured, since it took too long", flush=True)
        except EOFError:
            print(f"{self.job}: not measured, since it failed", flush=True)
        self.close()
        return None

    def send_request(self, another_round: bool) -> Any:
        with contextlib.suppress(BrokenPipeError):  # `receive_message` reports it
            self.pipe.send(another_round)
        return self.receive_message(None)

    def close(self) -> None:
        if not self.pipe.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
            self.pipe.close()


def summarize_timings(job: Job, metadata: dict[str, Any], peak: float | None) -> dict[str, Any]:
    seconds = statistics.median(metadata["seconds"])
    result = job._asdict() | metadata | {"images_per_second": metadata["batch"] / seconds}
    if "flops" in metadata:
        result["tflops"] = metadata["flops"] / seconds / 1e12
        if peak := peak or PEAK_TFLOPS.get(metadata["device"]):
            result["fraction_of_peak"] = result["tflops"] / peak
    return result


def format_result(job: Job, result: dict[str, Any]) -> str:
    rounds = f"{1e3 * min(result['seconds']):.1f}–{1e3 * max(result['seconds']):.1f} ms a batch"
    line = f"{job}: {result['images_per_second']:.4g} images/s at batch {result['batch']} ({rounds})"
    if "tflops" in result:
        line += f", {result['tflops']:.3g} TFLOP/s"
    if "fraction_of_peak" in result:
        line += f", {result['fraction_of_peak']:.0%} of peak"
    return f"{line} [{result['library']}, {result['device']}]"


def compute_ratios(results: dict[Job, dict[str, Any]]) -> dict[str, float]:
    return {
        f"{job} against {peer_job}": results[job]["images_per_second"]
        / results[peer_job]["images_per_second"]
        for job in results
        for peer_job in results
        if job.method != "peer" and peer_job.method == "peer" and job.work == peer_job.work
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--device", choices=("cpu", "gpu"), default="cpu")
    add("--rows", nargs="+", choices=ROWS, help="the chain, and presets' texture steps")
    add("--batch", type=int, help="of every step; by default each method's own on a GPU, and 2 on the CPU")
    add("--rounds", type=int, default=5, help="the median counts")
    add("--compile", action=argparse.BooleanOptionalAction, help="also the compiled peer; default on a GPU")
    add(
        "--compile-timeout",
        type=float,
        default=240,
        help="seconds from the start for which torch.compile may work",
    )
    add("--peak-tflops", type=float, help="the device's peak, if it is no H100 or H200")
    add("--turn-file", type=Path, help="hold a lock on this file while timing, as `train` does")
    add("--json", type=Path, help="rewritten after each measurement")
    args = parser.parse_args()
    args.rows = args.rows or ("chain", "paper", "default" if args.device == "gpu" else "cpu")
    if args.compile is None:
        args.compile = args.device == "gpu"
    return args


def main() -> int:
    args, start_time = parse_arguments(), time.monotonic()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the workers are closed
    jobs, results = plan_jobs(args), {}
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(contextlib.closing(Worker(job, args.device))) for job in jobs]
        warm = [
            worker
            for worker in workers
            if worker.receive_message(
                max(0, start_time + args.compile_timeout - time.monotonic()) if worker.job.compiles else None
            )
        ]
        print(f"Compiled and warm after {time.monotonic() - start_time:.0f} s.", flush=True)
        if args.turn_file:
            stack.enter_context(FileLock(args.turn_file))
        for _ in range(args.rounds):  # interleaved, so that varying machine load affects all workers equally
            warm = [worker for worker in warm if worker.send_request(True)]
        for worker in warm:
            if metadata := worker.send_request(False):
                job, known = worker.job, compute_ratios(results)
                results[job] = summarize_timings(job, metadata, args.peak_tflops)
                print(format_result(job, results[job]), flush=True)
                for name, ratio in compute_ratios(results).items():
                    if name not in known:
                        print(f"  {ratio:5.2f}×  {name}", flush=True)
                if args.json:
                    record = {
                        "version": 1,
                        "timings": list(results.values()),
                        "ratios": compute_ratios(results),
                    }
                    args.json.write_text(json.dumps(record, indent=2) + "\n")
            worker.close()
    return int(any(job not in results and not job.compiles for job in jobs))


if __name__ == "__main__":
    sys.exit(main())
