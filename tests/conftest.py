import os
import zipfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """`real_data("cmp")` is the directory that `$THREEGAN_DATA/cmp.zip` unpacks to."""
    archives = os.environ.get("THREEGAN_DATA")
    if not archives:
        pytest.skip("set THREEGAN_DATA to the directory of real photo archives")
    root = tmp_path_factory.mktemp("real")

    def unpack(name):
        if not (root / name).exists():
            with zipfile.ZipFile(Path(archives, f"{name}.zip")) as archive:
                archive.extractall(root)
        return root / name

    return unpack
