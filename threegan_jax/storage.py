"""Paths that are local or in a bucket, such as `gs://bucket/run`."""

import os

from etils import epath

from threegan_jax.errors import InputError


def is_remote(path: epath.PathLike) -> bool:
    """Returns whether `path` is a URI."""
    return "://" in os.fspath(path)


def parse_path(path: epath.PathLike) -> epath.Path:
    """Returns `path` as an `epath.Path`, or raises InputError for a URI scheme that it does not support."""
    try:
        return epath.Path(path)
    except KeyError:
        raise InputError(f"{path} has an unsupported URI scheme; use a local path or gs://") from None
