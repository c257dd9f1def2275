import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from threegan_jax import classes, cli
from threegan_jax.city import cleaning, runner
from threegan_jax.city.procedural import make_procedural_city
from threegan_jax.inference import inpainting, snapshot


@pytest.fixture(scope="session")
def city():
    return make_procedural_city(1, building_count=1)


@pytest.fixture(scope="session")
def prior_snapshot(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prior")
    snapshot.save_model(snapshot.make_prior_model(), directory)
    return directory


@pytest.fixture
def run_city(prior_snapshot, tmp_path, monkeypatch, capsys):
    """Runs `threegan city` in a temporary directory, and returns its report records and its messages."""
    monkeypatch.chdir(tmp_path)

    def run_city(arguments="in -o out", status=0):
        code = cli.main(
            ["city", *arguments.split(), "--report", "report.jsonl", "--model", str(prior_snapshot)]
        )
        captured = capsys.readouterr()
        assert (code, captured.out) == (status, ""), captured.err
        lines = Path("report.jsonl").read_text().splitlines() if Path("report.jsonl").exists() else []
        return sorted(map(json.loads, lines), key=lambda record: record["wall"]), captured.err

    return run_city


@pytest.fixture
def fills(monkeypatch):
    """Substitutes the networks: green is vegetation, and fills are magenta. Lists each fill's hole."""
    holes = []

    def label_by_color(walls, model):
        colors = [wall.image.astype(int) for wall in walls]
        is_green = [color[..., 1] > 1.3 * color[..., ::2].max(-1) + 5 for color in colors]
        return [np.where(mask, classes.VEGETATION, classes.WALL).astype(np.uint8) for mask in is_green]

    def fill_magenta(canvas, model, **options):
        holes.append(canvas.hole.copy())
        canvas.image[canvas.hole] = np.array([1, 0, 1]) * np.iinfo(canvas.image.dtype).max
        return SimpleNamespace(
            raw=canvas.image, labels=None, edges=None, confidence=canvas.hole.mean(), notes=()
        )

    monkeypatch.setattr(cleaning, "label_walls", label_by_color)
    monkeypatch.setattr(inpainting, "fill", fill_magenta)
    for module in (cleaning, runner):
        monkeypatch.setattr(module, "has_segmenter", lambda model: True)
    return holes
