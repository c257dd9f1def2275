import json

import jax
import numpy as np
import pytest

from threegan_jax.errors import InputError
from threegan_jax.inference import snapshot
from threegan_jax.scene import mask_inputs
from threegan_jax.stages import build_stage

EDGES = {"kind": "edges", "widths": [8, 16], "depth": 0, "critic_width": 4}


@pytest.fixture(scope="module")
def model():
    scene = mask_inputs(np.zeros((1, 32, 32, 3)), np.zeros((1, 32, 32, 1)))
    shapes = jax.eval_shape(build_stage(EDGES).generator.init, jax.random.key(0), scene)
    random = np.random.default_rng(0)
    variables = jax.tree.map(lambda x: random.standard_normal(x.shape, np.float32), shapes)
    return snapshot.make_model(
        {"edges": EDGES, "texture": {"kind": "prior"}}, {"edges": variables, "texture": {}}
    )


@pytest.fixture
def saved(model, tmp_path):
    snapshot.save_model(model, tmp_path)
    return tmp_path


def test_snapshot_returns_its_weights_from_files_of_bounded_size(model, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "FILE_BYTES", 5000)
    snapshot.save_model(model, tmp_path)
    loaded = snapshot.load_model(tmp_path)
    assert len(list(tmp_path.glob("edges-*"))) > 1
    assert list(loaded.architectures.items()) == list(model.architectures.items())
    jax.tree.map(
        lambda a, b: np.testing.assert_array_equal(a, np.float16(b)), loaded.variables, model.variables
    )


def test_saving_again_removes_the_old_weights_and_nothing_else(model, saved):
    (saved / "mine.safetensors").write_bytes(b"keep")
    snapshot.save_model(jax.tree.map(np.negative, model), saved)
    assert len(list(saved.glob("edges-*"))) == 1
    assert (saved / "mine.safetensors").read_bytes() == b"keep"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(version=99), "format version 99"),
        (lambda m: m["classes"].reverse(), "other classes"),
        (lambda m: m["stages"]["edges"]["architecture"].update(depth=1), "do not fit"),
        (lambda m: m["stages"]["edges"]["architecture"].update(widths=[8, 32]), "do not fit"),
        (lambda m: m["stages"]["edges"]["architecture"].update(kind="magic"), "--plugin"),
        (lambda m: m["stages"]["edges"].update(files=[]), "missing"),
        (lambda m: m.pop("stages"), "does not describe a model"),
    ],
)
def test_mismatched_snapshot_is_an_error(saved, change, message):
    manifest = json.loads((saved / "model.json").read_text())
    change(manifest)
    (saved / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        snapshot.load_model(saved)


def test_damaged_or_missing_weights_are_named(saved):
    [file] = saved.glob("edges-*")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        snapshot.load_model(saved)
    file.unlink()
    with pytest.raises(InputError, match=f"{file.name} is missing"):
        snapshot.load_model(saved)
    with pytest.raises(InputError, match="no snapshot"):
        snapshot.load_model(saved / "nowhere")


def test_the_string_shipped_is_the_package_model_and_a_path_is_a_directory(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    snapshot.save_model(model, "shipped")
    assert snapshot.load_model("shipped") is snapshot.load_model()
    assert snapshot.load_model("./shipped").architectures == model.architectures
