"""The kinds of stage: the package's own, and those that users register."""

import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jax.typing import DTypeLike

from threegan_jax.errors import InputError
from threegan_jax.plugins.code_digest import compute_code_digest, compute_source_digest
from threegan_jax.stages.stage import Stage

type StageBuilder = Callable[..., Stage]

# Imported on first use, so that a command loads only the networks of its model.
BUILTIN_KINDS = {
    "segmenter": "segmenter:build",
    "prior": "prior:build",
    "votes": "structure:build_votes",
    "edges": "structure:build_edges",
    "labels": "structure:build_labels",
    "texture": "texture:build",
    "paper_edges": "paper:build_edges",
    "paper_labels": "paper:build_labels",
    "paper_texture": "paper:build_texture",
    "edgeconnect_edges": "edgeconnect:build_edges",
    "edgeconnect_texture": "edgeconnect:build_texture",
    "partial_conv": "partial_conv:build",
}
CUSTOM_KINDS: dict[str, StageBuilder] = {}
_source_digests: dict[str, str] = {}  # of the files as they were when the kind was registered


def register_stage(kind: str, builder: StageBuilder) -> None:
    """Makes `{"kind": kind, **options}` a valid architecture in configs and snapshots.

    Args:
        kind: a name that no built-in kind has. Registering it again replaces the builder.
        builder: `builder(dtype=..., **options)` returns the `Stage`. The options must be JSON values; lists
            arrive as tuples.
    """
    if kind in BUILTIN_KINDS:
        raise InputError(f"the stage kind {kind!r} is built in; register yours under another name")
    if not isinstance(kind, str) or not callable(builder):
        raise InputError(f"register_stage takes a name and a function, got {kind!r} and {builder!r}")
    CUSTOM_KINDS[kind], _source_digests[kind] = builder, compute_source_digest(builder)


def get_builder(kind: str) -> StageBuilder:
    """Returns the builder of `kind`. A name from a snapshot never imports code from outside the package."""
    if kind in BUILTIN_KINDS:
        return pkgutil.resolve_name(f"{__package__}.{BUILTIN_KINDS[kind]}")
    if kind not in CUSTOM_KINDS:
        raise InputError(
            f"unknown stage kind {kind!r}. If your own code registers it, load that code with "
            f"--plugin FILE|MODULE; otherwise choose from {', '.join([*BUILTIN_KINDS, *CUSTOM_KINDS])}"
        )
    return CUSTOM_KINDS[kind]


def get_code_digests(architectures: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Returns, by stage name, the digest of the builder's code for each stage of a registered kind."""
    kinds = {name: architecture.get("kind") for name, architecture in architectures.items()}
    return {
        name: compute_code_digest(CUSTOM_KINDS[kind]) for name, kind in kinds.items() if kind in CUSTOM_KINDS
    }


def list_source_digests(architectures: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Returns a digest of the source files of each registered kind in `architectures`."""
    return [_source_digests[x["kind"]] for x in architectures.values() if x.get("kind") in CUSTOM_KINDS]


def build_stage(architecture: Mapping[str, Any], dtype: DTypeLike = jnp.float32) -> Stage:
    """Builds a stage.

    Args:
        architecture: `{"kind": ..., **options}`.
        dtype: the type that its networks compute in.

    Returns:
        The stage, without weights.
    """
    options: dict[str, Any] = {
        name: tuple(x) if isinstance(x, list) else x for name, x in architecture.items()
    }
    kind = options.pop("kind")
    stage = get_builder(kind)(dtype=dtype, **options)
    if not isinstance(stage, Stage):
        raise InputError(f"the builder of {kind!r} must return a Stage, got {type(stage).__name__}")
    return stage if kind in BUILTIN_KINDS else dataclasses.replace(stage, may_use_rngs=True)
