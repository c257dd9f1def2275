"""The files in examples/."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from training_tools import ROOT, load_toy_config, read_validations, train

from threegan_jax import cli
from threegan_jax.configs import smoke
from threegan_jax.inference.snapshot import load_model
from threegan_jax.plugins.metrics import CUSTOM_METRICS
from threegan_jax.stages.registry import CUSTOM_KINDS
from threegan_jax.training.logs import read_metrics
from threegan_jax.training.validation import read_selection


@pytest.fixture
def toy_for_smoke(monkeypatch):
    """The examples build on `smoke`, whose stages take far longer to compile."""
    monkeypatch.setattr(smoke, "get_config", load_toy_config)


@pytest.mark.parametrize(
    ("example", "name"), [("custom_loss", "loss/contrast"), ("r1_penalty", "critic_loss/r1")]
)
def test_example_loss_is_logged_by_its_name(example, name, toy_for_smoke, tmp_path):
    assert train(tmp_path, config=ROOT / f"examples/{example}.py") == 0
    assert all(x[name] > 0 for x in read_metrics(tmp_path / "texture") if x["split"] == "train")


def test_sweep_example_prints_one_table(toy_for_smoke, tmp_path, capsys):
    runpy.run_path(ROOT / "examples/sweep.py")["main"]([str(tmp_path), "adversarial", "0", "0.1"])
    header, _, *rows = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    assert [row[0] for row in rows] == ["0", "0.1"]
    errors = [float(row[header.index("error")]) for row in rows]
    assert errors[0] != errors[1]
    assert errors[1] == pytest.approx(
        read_selection(tmp_path / "adversarial=0.1/best/texture")["figures"]["error"], 1e-4
    )


def test_own_loop_example_writes_a_snapshot(toy_for_smoke, tmp_path, capsys):
    runpy.run_path(ROOT / "examples/own_loop.py")["main"](str(tmp_path), steps=3)
    assert capsys.readouterr().out.count("loss/l1=") == 3
    assert list(load_model(tmp_path).architectures) == ["texture"]


@pytest.fixture
def benchmark():
    return ROOT / "tests/fixtures/v1/training/benchmark"


def test_custom_metric_example_is_logged_selected_by_and_tabulated(
    toy_for_smoke, benchmark, tmp_path, capsys
):
    example = ROOT / "examples/custom_metric.py"
    assert train(tmp_path / "run", config=example) == 0
    validations = read_validations(tmp_path / "run/texture")
    assert all(0 < x["sharpness"] <= 1 and x["loss/variation"] > 0 for x in validations.values())
    best_step = max((4, 8, 12), key=lambda step: validations[step]["sharpness"])
    assert read_selection(tmp_path / "run/best/texture")["step"] == best_step

    CUSTOM_METRICS.clear()
    arguments = [benchmark, "-o", tmp_path, "--model=telea", "--plugin", example, "--metrics=psnr,sharpness"]
    assert cli.main(["evaluate", *map(str, arguments)]) == 0
    assert "| PSNR ↑ | Sharpness ↑ |" in capsys.readouterr().out
    CUSTOM_METRICS.clear()


def test_custom_generator_example_trains_exports_inpaints_and_evaluates(benchmark, tmp_path, capsys):
    example = shutil.copy(ROOT / "examples/custom_generator.py", tmp_path)
    assert train(tmp_path / "run", "--config.stages.texture.model.width=4", config=example) == 0
    validations = read_validations(tmp_path / "run/texture")
    assert validations[60]["error"] < 0.9 * validations[0]["error"]

    def run_command(*arguments):
        CUSTOM_KINDS.pop("dilated", None)  # as in a new process
        return cli.main(list(map(str, arguments)))

    def inpaint(name, *arguments):
        inputs = [benchmark / "images/0.png", "--mask", benchmark / "masks/10-20/0.png"]
        return run_command(
            "inpaint", *inputs, "--model", tmp_path / "model", "-o", tmp_path / name, *arguments
        )

    assert run_command("export", tmp_path / "run", "-o", tmp_path / "model", "--plugin", example) == 0
    assert inpaint("refused.png") == 2
    assert "--plugin" in capsys.readouterr().err
    arguments = [benchmark, "-o", tmp_path / "scores", "--model", tmp_path / "model", "--metrics=psnr"]
    assert run_command("evaluate", *arguments, "--plugin", example) == 0
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["model"]["all"]["psnr"] > 15

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THREEGAN_TRACE_CACHE", str(tmp_path / "traced"))
        assert inpaint("filled.png", "--plugin", example) == 0
        before = np.asarray(Image.open(tmp_path / "filled.png"))
        Path(example).write_text(
            Path(example).read_text().replace("raw = nn.sigmoid", "raw = 0 * nn.sigmoid")
        )
        assert inpaint("filled.png", "--plugin", example) == 0
    assert not np.array_equal(np.asarray(Image.open(tmp_path / "filled.png")), before)
