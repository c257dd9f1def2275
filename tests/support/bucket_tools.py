"""Local substitutes for a bucket. Nothing here opens a network connection."""

import pytest
from etils.epath import backend, gpath


class LocalBucketBackend(backend._OsPathBackend):
    """Stores `gs://NAME` under `root/NAME`. Like a bucket, it cannot append."""

    def __init__(self, root):
        self.root, self.written_paths = root, []

    def __getattribute__(self, name):
        attribute = super().__getattribute__(name)
        if not callable(attribute):
            return attribute
        prefix = f"{self.root}/"

        def call_with_local_paths(path, *arguments, **options):
            if name == "open" and "r" not in arguments[0]:
                assert "a" not in arguments[0], f"appending rewrites all of {path}"
                self.written_paths.append(path)
            result = attribute(path.replace("gs://", prefix), *arguments, **options)
            return [x.replace(prefix, "gs://") for x in result] if name == "glob" else result

        return call_with_local_paths


@pytest.fixture
def local_bucket(tmp_path, monkeypatch):
    """Redirects `epath`'s gs:// paths. Orbax bypasses `epath`, so use `use_commit_files` for checkpoints."""
    bucket = LocalBucketBackend(tmp_path / "buckets")
    monkeypatch.setattr(
        gpath._GPath, "_backend", property(lambda x: bucket if x._uri_scheme else backend.os_backend)
    )
    return bucket


def use_commit_files(monkeypatch):
    """Makes Orbax write local checkpoints as in a bucket: under the final name, with a commit file last."""
    from orbax.checkpoint.path import atomicity, atomicity_defaults

    for name in "get_default_temporary_path_class", "get_item_default_temporary_path_class":
        monkeypatch.setattr(atomicity_defaults, name, lambda *_, **__: atomicity.CommitFileTemporaryPath)
