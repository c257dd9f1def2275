"""The Python function of `threegan city`."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from threegan_jax.city.planning import ReadOptions, make_city_plan
from threegan_jax.city.runner import run_city_plan
from threegan_jax.errors import InputError
from threegan_jax.image_files.class_maps import load_class_map
from threegan_jax.inference.arguments import check_nonnegative
from threegan_jax.inference.masks.targets import parse_targets
from threegan_jax.inference.snapshot import ModelLike, load_model
from threegan_jax.jobs.tasks import Inpaint

type PathLike = str | os.PathLike[str]

logger = logging.getLogger(__name__)


def clean_city(
    source: PathLike,
    output: PathLike,
    *,
    model: ModelLike = None,
    remove: Sequence[str] = ("vegetation",),
    dilate: int | None = None,
    variant: int = 0,
    mask: PathLike | None = None,
    add_mask: PathLike | None = None,
    keep: PathLike | None = None,
    avoid: PathLike | None = None,
    labels: PathLike | None = None,
    layout: PathLike | None = None,
    class_map: str = "threegan",
    edits: PathLike | None = None,
    steps: PathLike | None = None,
    report: PathLike | None = None,
    up: str | None = None,
    unit: float = 1.0,
    theme: str | None = None,
    shard: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Writes a copy of a city model whose walls are free of occluders. Progress is logged at level INFO.

    Args:
        source: a CityGML, CityJSON, OBJ, glTF, GLB, b3dm or tileset file, or a directory of them.
        output: the directory of the copy.
        model: a snapshot, a work directory or a loaded model. By default, the shipped weights.
        remove: the names of the classes to remove from walls without a mask.
        dilate: pixels of the upright wall by which masks are dilated.
        variant: the index of another plausible fill.
        mask: a directory of masks, named as in `steps`. A wall without one is detected as usual.
        add_mask: a directory of masks of more pixels to fill.
        keep: a directory of masks of pixels that are never filled.
        avoid: a directory of masks of pixels that are never copied.
        labels: a directory of class labels of the walls as they are.
        layout: a directory of class labels to draw behind the masks.
        class_map: the meaning of the values in `labels` and `layout`.
        edits: the directory of corrections that `threegan edit` saved.
        steps: a directory for the upright walls, their masks and results, and an HTML page.
        report: a file for one JSON line a wall.
        up: "x", "y" or "z", the up axis of OBJ and glTF files.
        unit: metres per unit of the model's coordinates.
        theme: the appearance theme of CityGML and CityJSON files to clean.
        shard: the index from 0, and the number of processes that share the work.
        overwrite: also replace files that were modified, or that threegan did not write.

    Returns:
        One report record a wall, sorted by its "wall" field.

    Raises:
        InputError: for a bad argument; or, after all other work, for an invalid file or a protected output.
        RunError: after all other work, if a wall failed for another reason.
    """
    if not 0 <= shard[0] < shard[1]:
        raise InputError(f"shard must be (index, count) with 0 <= index < count, got {shard}")
    check_nonnegative("variant", variant)
    check_nonnegative("dilate", dilate or 0)
    names = tuple(sorted(parse_targets(remove)))
    roles = {"mask": mask, "add-mask": add_mask, "keep": keep, "avoid": avoid}
    roles |= {"labels": labels, "layout": layout, "edits": edits}
    plan = make_city_plan(
        Path(source),
        Path(output),
        ReadOptions(up, unit, theme),
        steps=None if steps is None else Path(steps),
        report=None if report is None else Path(report),
        sidecars={role: Path(path) for role, path in roles.items() if path is not None},
    )
    task = Inpaint(
        remove=names, dilate=dilate, class_map=load_class_map(class_map), wall=True, variant=variant
    )
    return run_city_plan(plan, task, load_model(model), logger.info, shard=shard, overwrite=overwrite)
