import shutil

import pytest
from bucket_tools import local_bucket  # noqa: F401
from training_tools import EDGES, ONE_STAGE, quick_training, train  # noqa: F401


def train_once(tmp_path_factory, name, *arguments):
    """Shares a run between modules. A session fixture would start before the module's `quick_training`."""
    workdir = tmp_path_factory.getbasetemp() / name
    if not workdir.exists():
        assert train(workdir, *arguments) == 0
    return workdir


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """An uninterrupted run of one toy stage. Tests must not modify it."""
    return train_once(tmp_path_factory, "reference_run", ONE_STAGE)


@pytest.fixture(scope="module")
def two_stage_run(tmp_path_factory):
    """Its first stage selects the highest loss, so its best step is not its last."""
    return train_once(tmp_path_factory, "two_stage_run", f"{EDGES}.select=-l1")


@pytest.fixture
def finished_run(reference_run, tmp_path):
    return shutil.copytree(reference_run, tmp_path / "run")
