"""Files that release 0.1 wrote open, resume and rescore. `write_fixtures.py` beside them is their source."""

import json
import shutil

import jax
import numpy as np
import pytest
from training_tools import EDGES, ROOT, load_last_state, train

from threegan_jax import cli, load_model
from threegan_jax.datasets import open_source
from threegan_jax.datasets.options import Options
from threegan_jax.inference.chain import run_chain
from threegan_jax.scene import mask_inputs
from threegan_jax.stages import build_stage

FIXTURES = ROOT / "tests/fixtures/v1/training"
DATA = f"--data={FIXTURES / 'prepared'}"
FIELDS = ["steps=10", "batch=2", "validation_count=2", "validation_batch=2", "data.size=32"]
FIELDS += ["model.widths=[4,4]", "model.depth=0", "model.critic_width=4"]


@pytest.fixture(scope="module")
def expected():
    with np.load(FIXTURES / "expected.npz") as arrays:
        return dict(arrays)


def assert_released_weights(workdir, expected):
    state = load_last_state(workdir)
    paths = [name.partition(":")[2] for name in expected if name.startswith(f"{workdir.name}:")]
    assert state["step"] == 10 and sorted(paths) == sorted(x for x in state if x.startswith("average"))
    for path in paths:
        np.testing.assert_allclose(state[path], expected[f"{workdir.name}:{path}"], atol=2e-4, err_msg=path)


def test_snapshot_gives_the_released_output(expected):
    model = load_model(FIXTURES / "snapshot")
    photo, mask, labels = (expected[name] for name in ("photo", "mask", "labels"))
    scene = mask_inputs(photo[None] / 255, mask[None, ..., None], labels[None])
    np.testing.assert_allclose(run_chain(model, scene).image, expected["filled"], atol=1e-3)
    segmented = jax.jit(build_stage(model.architectures["segmenter"]).generator.apply)(
        model.variables["segmenter"], scene
    )
    np.testing.assert_allclose(segmented.labels[:, ::8, ::8], expected["segmented"], atol=1e-4)


@pytest.mark.parametrize("kind", ["pack", "tfds"])
def test_prepared_set_gives_the_released_batches(kind, expected):
    batch = next(
        open_source(kind, FIXTURES / "prepared", 0).batches("texture", Options(size=32), 7, range(2))
    )
    for name in "image", "labels", "hole":
        np.testing.assert_allclose(getattr(batch, name), expected[f"{kind}_{name}"], atol=1e-5)


def test_run_of_the_default_preset_resumes_to_the_released_weights(expected, tmp_path, capsys):
    workdir = shutil.copytree(FIXTURES / "default", tmp_path / "default")
    arguments = [DATA, "--config.only=edges", *(f"{EDGES}.{field}" for field in FIELDS)]
    assert train(workdir, *arguments, "--config.seed=1", config="default") == 2
    assert train(workdir, *arguments, config="default") == 0
    assert "resuming from step 5" in capsys.readouterr().err
    assert_released_weights(workdir, expected)

    assert train(workdir, *arguments, "--config.source=tfds", config="default") == 0
    assert "the same photos in another format" in capsys.readouterr().err


def test_run_with_its_own_loss_resumes_to_the_released_weights(expected, tmp_path, capsys):
    workdir = shutil.copytree(FIXTURES / "own_loss", tmp_path / "own_loss")
    config, text = tmp_path / "mine.py", (FIXTURES / "own_loss.py").read_text()
    config.write_text(text.replace("jnp.abs(cast)", "jnp.square(cast)"))
    assert train(workdir, DATA, config=config) == 2
    config.write_text(text)
    assert train(workdir, DATA, config=config) == 0
    assert "resuming from step 5" in capsys.readouterr().err
    assert_released_weights(workdir, expected)

    config.write_text(text.replace("POWER = 2", "POWER = 3"))  # the resume has recorded the constants too
    assert train(workdir, DATA, config=config) == 2


def test_scores_merge_and_equal_a_rescoring(tmp_path):
    arguments = ["--scores", FIXTURES / "evaluation", "--model", "again=telea", "-o", tmp_path]
    assert cli.main(["evaluate", str(FIXTURES / "benchmark"), *map(str, arguments)]) == 0
    actual = json.loads((tmp_path / "metrics.json").read_text())
    released = json.loads((FIXTURES / "evaluation/metrics.json").read_text())["telea"]["all"]
    assert actual["telea"]["all"] == pytest.approx(released)
    assert actual["again"]["all"] == pytest.approx(released, rel=1e-3)
