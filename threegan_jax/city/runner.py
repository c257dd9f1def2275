"""Executes a `CityPlan` on every local device, with receipts, shards and progress messages."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import jax

from threegan_jax.city.atlases import AtlasCache, SkippedWallError
from threegan_jax.city.charts import UprightWall, rectify_wall
from threegan_jax.city.cleaning import STEPS, WallCleaner, WallResult, make_error_result
from threegan_jax.city.outputs import PAGE_NAME, CityOutputs
from threegan_jax.city.planning import CityPlan, ModelGroup
from threegan_jax.city.texture_jobs import TextureJob, encode_files, plan_jobs, read_group
from threegan_jax.city.textures import TextureReader
from threegan_jax.city.walls import Wall
from threegan_jax.errors import InputError
from threegan_jax.inference.segmentation import has_segmenter
from threegan_jax.inference.snapshot import Model
from threegan_jax.jobs.journal import Record
from threegan_jax.jobs.outputs import hash_bytes, hash_file
from threegan_jax.jobs.receipts import Receipt, Receipts, hash_files, hash_settings
from threegan_jax.jobs.report import format_outcome
from threegan_jax.jobs.scheduling import DevicePool, map_unordered
from threegan_jax.jobs.sidecars import MissingSidecarError, SidecarFinder
from threegan_jax.jobs.tasks import Inpaint


def run_city_plan(
    plan: CityPlan,
    task: Inpaint,
    model: Model,
    log: Callable[[str], None],
    *,
    shard: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> list[Record]:
    """Writes the cleaned copy, and returns the report record of each wall in this shard.

    Args:
        plan: from `make_city_plan`.
        task: the options of `inpaint`.
        model: copied to each local device.
        log: called with each progress message.
        shard: the index from 0, and the number of shards.
        overwrite: also replace files that may hold a user's work.

    Raises:
        InputError: at the end, if a model or a mask was invalid or an output was protected.
        RunError: at the end, if a wall failed for another reason.
    """
    if (
        not has_segmenter(model)
        and not plan.sidecars.keys() & {"mask", "labels", "add-mask", "edits"}
        and not plan.steps
    ):
        raise InputError("this model has no segmenter to detect occluders; pass --mask or --labels")
    outputs = CityOutputs(plan, overwrite, log)
    run = _Run(plan, outputs, task, model, shard)
    try:
        for problem in plan.problems:
            log(problem)
        for path, error in plan.errors.items():
            outputs.report_model_error(path, error)
        for path in plan.other_files[shard[0] :: shard[1]]:
            outputs.copy_file(path)
        device_count = run.cleaner.devices.count
        for state, results in map_unordered(
            run.clean_batch, run.iterate_batches(), lambda _: 0, device_count
        ):
            run.collect_results(state, results)
    finally:
        run.receipts.compact()
        outputs.close()
    for role in sorted(plan.sidecars.keys() - run.used_roles) if shard[1] == 1 else ():
        log(f"No file in {plan.sidecars[role]} has the name of a wall, so --{role} had no effect.")
    if plan.steps:
        log(f"See {plan.steps / PAGE_NAME}")
    if not outputs.records:
        log("No textured walls were found.")
    message = outputs.summary.finish()
    if outputs.records:
        log(message)
    return sorted(outputs.records, key=lambda record: record["wall"])


@dataclass
class _JobState:
    job: TextureJob
    rectify: Callable[[Wall], UprightWall]
    reader: TextureReader
    inputs: dict[str, str | None]
    wall_count: int
    progress: Counter[str]  # of the job's group: the "done" and "total" walls
    results: list[WallResult] = field(default_factory=list)
    digests: dict[str, str | None] = field(default_factory=dict)


class _Run:
    def __init__(
        self, plan: CityPlan, outputs: CityOutputs, task: Inpaint, model: Model, shard: tuple[int, int]
    ) -> None:
        self.plan, self.outputs, self.shard = plan, outputs, shard
        self.receipts, self.settings = Receipts(plan.output), hash_settings(task, model)
        self.finders = [SidecarFinder({role: path}, ()) for role, path in plan.sidecars.items()]
        self.used_roles: set[str] = set()
        devices = DevicePool(model, jax.local_device_count())
        self.cleaner = WallCleaner(task, devices, self.find_sidecars, plan.steps is not None)

    def find_sidecars(self, wall: Wall) -> dict[str, Path]:
        """Returns the files of `wall` by role. Every role is optional, since few walls are corrected."""
        paths: dict[str, Path] = {}
        for finder in self.finders:
            with contextlib.suppress(MissingSidecarError):
                paths |= finder.find(wall.file_name)
        self.used_roles.update(paths)
        return paths

    def iterate_batches(self) -> Iterator[tuple[_JobState, Sequence[Wall]]]:
        """Reads one group after another, and yields the batches of its jobs that are not up to date."""
        index, count = self.shard
        splits_groups = len(self.plan.groups) < count  # otherwise a shard parses only its own models
        groups = self.plan.groups if splits_groups else self.plan.groups[index::count]
        for number, group in enumerate(groups, start=1):
            reader = TextureReader(self.plan.directory)
            mesh, errors = read_group(group, reader)
            for path, error in errors.items():
                self.outputs.report_model_error(path, error)
            for problem in mesh.problems:
                self.outputs.log(problem)
            jobs = plan_jobs(mesh, reader)
            copies = sorted(group.files.difference(*(job.files for job in jobs)))
            group_digest = self._hash_group(
                group, {surface.texture.path for surface in mesh.surfaces if surface.texture}
            )
            if splits_groups:
                jobs, copies = jobs[(index + number) % count :: count], copies[index::count]
            progress = Counter(total=sum(len(job.walls) for job in jobs))
            self.outputs.log(
                f"Model {number}/{len(groups)}, {group.sources[0].path}: {progress['total']} walls"
            )
            for path in copies:
                self.outputs.copy_file(path)
            rectify = functools.partial(
                rectify_wall, mesh=mesh, load_atlas=AtlasCache(mesh, reader).load_atlas
            )
            for job in jobs:
                inputs = {"models": group_digest, **hash_files(self._list_inputs(job))}
                if self._skip_job(job, inputs):
                    progress["done"] += len(job.walls)
                else:
                    state = _JobState(job, rectify, reader, inputs, len(job.walls), progress)
                    yield from ((state, batch) for batch in job.batches)

    def clean_batch(self, item: tuple[_JobState, Sequence[Wall]]) -> tuple[_JobState, list[WallResult]]:
        """Cleans one batch in a worker thread, and writes its steps."""
        state, walls = item
        results = []
        for result in self.cleaner.clean_walls(walls, state.rectify):
            for step, path in self._get_step_paths(result.wall).items():
                if step in result.steps:
                    key = f"{step}/{result.wall.file_name.as_posix()}"
                    state.digests[key] = self.outputs.write_file(path, result.steps[step])
            results.append(replace(result, steps={}))
        return state, results

    def collect_results(self, state: _JobState, results: list[WallResult]) -> None:
        """Logs the results of one batch, and finishes its job if it was the last."""
        state.results += results
        state.progress["done"] += len(results)
        prefix = f"[{state.progress['done']}/{state.progress['total']}]"
        skip_reasons = Counter(
            str(result.error) for result in results if isinstance(result.error, SkippedWallError)
        )
        lines = [f"{count} skipped: {reason}" for reason, count in skip_reasons.items()]
        lines += [
            f"{result.wall.name.name} {format_outcome(result.outcome)}"
            for result in results
            if result.outcome["status"] in ("filled", "failed")
        ]
        for line in lines or [f"{results[0].wall.building_id or results[0].wall.model}: unchanged"]:
            self.outputs.log(f"{prefix} {line}")
        if len(state.results) == state.wall_count:
            self._finish_job(state)

    def _finish_job(self, state: _JobState) -> None:
        results = sorted(state.results, key=lambda result: result.wall.name)
        try:
            files = encode_files([patch for result in results for patch in result.patches], state.reader)
        except Exception as error:
            self.outputs.log(f"cannot encode the textures of {state.job.name}: {error}")
            files, results = (
                {},
                [make_error_result(item.wall, error) if item.patches else item for item in results],
            )
        # A glTF file and its buffer are only valid together.
        targets = [self.plan.output / path for path in state.job.files]
        is_coupled = any(path.suffix.lower() == ".gltf" for path in targets)
        for path, target in zip(state.job.files, targets, strict=True):
            if is_coupled and target.exists() and not all(map(self.outputs.writer.is_replaceable, targets)):
                self.outputs.protected.append(target)
                digest = None
            else:
                digest = (
                    self.outputs.write_file(target, files[path])
                    if path in files
                    else self.outputs.copy_file(path)
                )
            state.digests[f"output/{path.as_posix()}"] = digest
        is_complete = all(state.digests[f"output/{path.as_posix()}"] for path in state.job.files)
        for result in results:
            failure = result.error if result.outcome["status"] == "failed" else None
            outcome = result.outcome
            if not is_complete and result.patches:
                outcome = outcome | {
                    "notes": [*outcome["notes"], "A texture was not replaced without --overwrite."]
                }
            self.outputs.report_wall(result.wall, outcome, outcome["status"], failure)
        if is_complete and all(result.outcome["status"] != "failed" for result in results):
            digests = {key: digest for key, digest in state.digests.items() if digest}
            outcomes = {result.wall.name.as_posix(): result.outcome for result in results}
            outcome = {
                "status": "done",
                "notes": [],
                "walls": outcomes,
                "has_steps": self.plan.steps is not None,
            }
            self.receipts.add(state.job.name, Receipt(self.settings, state.inputs, digests, outcome))

    def _skip_job(self, job: TextureJob, inputs: dict[str, str | None]) -> bool:
        """Returns whether `job` is up to date, and if so reports its walls again."""
        receipt = self.receipts.get(job.name)
        if receipt is None or not receipt.is_current(self.settings, inputs):
            return False
        if self.plan.steps and not receipt.outcome["has_steps"]:
            return False
        paths = {f"output/{path.as_posix()}": self.plan.output / path for path in job.files}
        for wall in job.walls:
            steps = {
                f"{step}/{wall.file_name.as_posix()}": path
                for step, path in self._get_step_paths(wall).items()
            }
            paths |= {key: path for key, path in steps.items() if key in receipt.outputs}
        modified = receipt.find_modified(paths)
        if any(self.outputs.writer.is_replaceable(paths[key]) for key in modified):
            return False
        # An edited step is no conflict: it is meant to be passed back.
        self.outputs.protected += [paths[key] for key in modified if key.startswith("output/")]
        for wall in job.walls:
            self.outputs.report_wall(wall, receipt.outcome["walls"][wall.name.as_posix()], "up to date")
        return True

    def _hash_group(self, group: ModelGroup, images: set[Path]) -> str:
        """Returns a digest of all that determines the walls: the settings, models, libraries and buffers."""
        settings = [
            (
                source.path.as_posix(),
                source.up,
                source.unit,
                source.theme,
                [item.tolist() for item in source.tile_transforms],
            )
            for source in group.sources
        ]
        paths = sorted(group.files - images | set(group.references))
        digests = [hash_file(self.plan.directory.root / path) for path in paths]
        names = sorted(path.as_posix() for path in group.files)
        return hash_bytes(ascii((settings, names, digests)).encode())

    def _list_inputs(self, job: TextureJob) -> dict[str, Path]:
        paths = {f"input/{path.as_posix()}": self.plan.directory.root / path for path in job.files}
        for wall in job.walls:
            try:
                paths |= {
                    f"{role}/{wall.name.as_posix()}": path for role, path in self.find_sidecars(wall).items()
                }
            except InputError:  # invalidates the receipt; the wall's result reports the cause
                paths[f"ambiguous/{wall.name.as_posix()}"] = self.plan.output
        return paths

    def _get_step_paths(self, wall: Wall) -> dict[str, Path]:
        """Returns the steps of `wall`, except those that were passed back as inputs."""
        paths = self.outputs.get_step_paths(wall, STEPS)
        with contextlib.suppress(InputError):
            inputs = {path.resolve() for path in self.find_sidecars(wall).values()}
            return {step: path for step, path in paths.items() if not inputs or path.resolve() not in inputs}
        return {}
