"""Atomic file writes: a reader, or a rerun after a crash, finds either the old content or the new."""

import os
import uuid
from pathlib import Path

from threegan_jax.storage import is_remote, parse_path


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replaces or creates the file at `path` with `content`, and creates its parent directories."""
    if is_remote(path):  # a bucket publishes an object only when its upload is complete
        parse_path(path).parent.mkdir(parents=True, exist_ok=True)
        parse_path(path).write_bytes(content)
        return
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")  # directory listings skip dot-files
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
