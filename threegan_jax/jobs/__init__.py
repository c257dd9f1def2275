"""Batch jobs over files.

These modules make no assumption about what a job reads and writes:

- `outputs`: `OutputWriter`, which replaces only unmodified files that threegan wrote.
- `receipts`: content hashes of a job's inputs and outputs, so that a rerun can skip it.
- `report`: the `--report` file, progress messages and the exit status.
- `scheduling`: the device pool, and a thread pool with a memory limit.
- `sidecars`: finds the masks, labels and edits of a named image.
- `edits`: the stored form of `--edits`.

These process one photo into one output:

- `discovery` and `planning`: `make_plan` lists a `Job` for each photo.
- `tasks`: `Inpaint` and `Segment` compute a job's files. The steps of `Inpaint` can be called separately.
- `intermediates`: the images of `--steps`.
- `runner`: `run_plan` executes a task on each job.
"""
