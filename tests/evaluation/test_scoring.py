"""`threegan evaluate` from end to end, on a tiny procedural benchmark and the real VGG and Inception."""

import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2gray
from skimage.metrics import peak_signal_noise_ratio

from threegan_jax import InputError, classes, cli, evaluation, inpaint
from threegan_jax.datasets.procedural import draw_facade
from threegan_jax.evaluation import naming, tables
from threegan_jax.evaluation.methods import make_votes_model
from threegan_jax.inference.snapshot import make_prior_model, save_model
from threegan_jax.plugins.metrics import CUSTOM_METRICS

STEMS = ("=1+1", "<img src=x onerror=y>.v2")
HOLES = {"00-10": np.s_[20:36, 20:40], "10-20": np.s_[10:40, 30:56]}
SPECIAL_NAME = r"<b>50% & a_b|\input{x}"


def save_image(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


def load_image(path):
    return np.asarray(Image.open(path))


def run_evaluate(benchmark, out, *options):
    return cli.main(["evaluate", str(benchmark), "-o", str(out), *map(str, options)])


def read_metrics(out):
    return json.loads((out / "metrics.json").read_text())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Holds `benchmark`, and two result directories: `perfect`, and `dark`, which differs at every pixel."""
    root = tmp_path_factory.mktemp("evaluation")
    for seed, stem in enumerate(STEMS):
        image, labels = draw_facade(seed, 64, 64)
        save_image(root / f"benchmark/images/{stem}.png", image)
        save_image(root / f"benchmark/labels/{stem}.png", labels)
        for interval, hole in HOLES.items():
            mask = np.zeros((64, 64), np.uint8)
            mask[hole] = 255
            save_image(root / f"benchmark/masks/{interval}/{stem}.png", mask)
            save_image(root / f"perfect/{interval}/{stem}.png", image)
            save_image(root / f"dark/{interval}/{stem}.png", image // 2)
    (root / "benchmark/images/._resource fork.png").write_bytes(b"not an image")
    return root


@pytest.fixture(scope="module")
def out(root):
    models = ["--model", "votes", "--model", "telea"]
    results = ["--results", f"{root / 'perfect'}/", "--results", f"{SPECIAL_NAME}={root / 'dark'}:none"]
    assert run_evaluate(root / "benchmark", root / "out", *models, *results, "--keep-pictures") == 0
    return root / "out"


def test_metrics_by_method_and_interval(root, out):
    actual = read_metrics(out)
    assert list(actual) == ["votes", "telea", "perfect", SPECIAL_NAME]
    assert {row: x["count"] for row, x in actual["telea"].items()} == {"00-10": 2, "10-20": 2, "all": 4}
    perfect = {"mae": 0, "ssim": 1, "psnr": 100, "fid": 0, "lpips": 0, "kid": 0, "count": 2}
    assert actual["perfect"]["10-20"] == pytest.approx(perfect, abs=1e-5)
    for interval in HOLES:
        expected = []
        for stem in STEMS:
            truth, mask = (
                load_image(root / f"benchmark/{x}/{stem}.png") for x in ("images", f"masks/{interval}")
            )
            filled = cv2.inpaint(truth * (mask == 0)[..., None], mask, 3, cv2.INPAINT_TELEA)
            expected.append(peak_signal_noise_ratio(rgb2gray(truth), rgb2gray(filled), data_range=1))
        assert actual["telea"][interval]["psnr"] == pytest.approx(np.mean(expected))
    assert 0 < actual["telea"]["00-10"]["lpips"] < actual["telea"]["10-20"]["lpips"]


def test_model_is_scored_on_what_inpaint_returns(root, out):
    correct = []
    for stem in STEMS:
        truth, labels, mask = (
            load_image(root / f"benchmark/{x}/{stem}.png") for x in ("images", "labels", "masks/10-20")
        )
        result = inpaint(truth, mask, labels, model=make_votes_model())
        assert np.array_equal(load_image(out / f"pictures/votes/10-20/{stem}.png"), result.image)
        correct += list((result.labels == labels)[mask > 0])
    assert read_metrics(out)["votes"]["10-20"]["label_accuracy"] == pytest.approx(np.mean(correct))
    assert "label_accuracy" not in read_metrics(out)["telea"]["all"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.sources, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_every_table_gives_the_labels(out):
    page = Page((out / "report.html").read_text(encoding="utf-8"))
    assert len(page.sources) == len(HOLES) * 3 * (2 + 4)
    assert all(source.startswith("data:image/") for source in page.sources)
    assert all(text in page.text for text in (*STEMS, SPECIAL_NAME, "votes (labels: true)"))
    assert f"{SPECIAL_NAME} changed pixels outside the hole in 4 results" in page.text

    with (out / "per_image.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["image"] for row in rows} == {"'=1+1", STEMS[1]}
    teleas = [float(row["ssim"]) for row in rows if (row["method"], row["labels"]) == ("telea", "none")]
    assert np.mean(teleas) == pytest.approx(read_metrics(out)["telea"]["all"]["ssim"])

    latex, markdown = ((out / name).read_text(encoding="utf-8") for name in ("table1.tex", "table1.md"))
    assert (
        r"\textless{}b\textgreater{}50\% \& a\_b\textbar{}\textbackslash{}input\{x\} (labels: none)" in latex
    )
    assert r"| \<b\>50% \& a\_b\|\\input{x} (labels: none) |" in markdown
    assert "all (n = 4)" in markdown


def test_earlier_scores_merge_without_rescoring(root, out, tmp_path, capsys):
    shutil.copytree(out / "scores", tmp_path / "moved/scores")
    options = [
        "--scores",
        out / "scores/telea.safetensors",
        "--scores",
        tmp_path / "moved/scores/votes.safetensors",
    ]
    assert run_evaluate(root / "benchmark", tmp_path / "two", *options) == 0
    assert read_metrics(tmp_path / "two") == {name: read_metrics(out)[name] for name in ("telea", "votes")}
    assert "The images of votes were not kept" in (tmp_path / "two/report.html").read_text(encoding="utf-8")

    assert run_evaluate(root / "benchmark", tmp_path / "all", "--scores", out) == 0
    assert (tmp_path / "all/report.html").read_bytes() == (out / "report.html").read_bytes()

    other = shutil.copytree(root / "benchmark", tmp_path / "other")
    shutil.copy(other / f"masks/00-10/{STEMS[0]}.png", other / "masks/10-20")
    assert run_evaluate(other, tmp_path / "mixed", "--scores", out) == 2
    assert "another benchmark" in capsys.readouterr().err


def test_function_is_scored_and_sees_nothing_hidden(root, tmp_path):
    benchmark = evaluation.open_benchmark(root / "benchmark")
    seen = []

    def fill(case):
        seen.append(case)
        return evaluation.Fill(case.image, edges=np.ones_like(case.mask))

    def select_top_rows(case):
        return np.indices(case.mask.shape)[0] < 14  # with the tolerance, 6 of the larger hole's 30 rows

    summary = evaluation.evaluate(
        benchmark, [evaluation.Method("black", fill, "true", select_top_rows)], tmp_path
    )
    assert not any(case.image[case.mask].any() for case in seen)
    assert all((case.labels[case.mask] == classes.UNLABELLED).all() for case in seen)
    edges = summary.figures["black"]["10-20"]
    assert (edges["edge_precision"].value, edges["edge_recall"].value) == (6 / 30, 1)
    assert "edge_recall" not in summary.figures["black"]["00-10"]
    for labels in ("none", "predicted"):
        assert (
            evaluation.Method("", fill, labels).make_input(benchmark.read_cases(STEMS[0])[0]).labels is None
        )


def test_oracle_gets_the_hidden_labels(root):
    case = evaluation.open_benchmark(root / "benchmark").read_cases(STEMS[0])[1]
    oracle = naming.parse_model("votes:layout")
    assert not oracle.make_input(case).image[case.mask].any()
    assert np.array_equal(oracle.fill(oracle.make_input(case)).labels, case.labels)


def test_best_value_is_bold_unless_it_is_an_oracles(root, out, tmp_path):
    benchmark = evaluation.open_benchmark(root / "benchmark")
    votes, telea, perfect, _ = evaluation.load_scores(out, benchmark)
    for labels, expected in (("none", [False, False, True]), ("layout", [False, True, False])):
        summary = evaluation.evaluate(benchmark, [telea, votes, replace(perfect, labels=labels)], tmp_path)
        (rows,) = tables.make_overall_table(summary).groups
        assert [row[2].bold for row in rows] == expected


def test_names_and_label_modes(tmp_path):
    model = tmp_path / "lr=0.1"
    save_model(make_prior_model(), model)
    for text, default, expected in [
        (f"{model}", None, ("lr=0.1", "none")),
        (f"{model}", "true", ("lr=0.1", "true")),
        (f"{model}:none", "true", ("lr=0.1:none", "none")),
        (f"w/o critic={model}:layout", None, ("w/o critic", "layout")),
        ("telea", "true", ("telea", "none")),
        ("prior", "predicted", ("prior", "none")),
    ]:
        method = naming.parse_model(text, default)
        assert (method.name, method.labels) == expected
    with pytest.raises(InputError, match="no segmenter"):
        naming.parse_model(str(model), "predicted")


def test_subset_is_spread_over_the_names(root, tmp_path):
    directory = shutil.copytree(root / "benchmark", tmp_path / "benchmark")
    for path in list(directory.rglob("=*.png")):
        for stem in "abcd":
            shutil.copy(path, path.with_stem(stem))
    assert evaluation.open_benchmark(directory, limit=3).stems == (STEMS[1], "a", "c")


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("perfect/10-20", None),
        ("perfect/10-20", np.zeros((64, 65, 3), np.uint8)),
        ("perfect/00-10", b"not an image"),
        ("benchmark/masks/10-20", None),
        ("benchmark/labels", None),
        ("benchmark/images", None),
        ("benchmark/images", np.zeros((50, 50, 3), np.uint8)),
        ("benchmark/images", np.zeros((1025, 1025, 3), np.uint8)),
    ],
)
def test_bad_file_is_named_before_anything_is_scored(root, tmp_path, capsys, file, content):
    for directory in ("benchmark", "perfect"):
        shutil.copytree(root / directory, tmp_path / directory)
    path = tmp_path / file / f"{STEMS[0]}.png"
    path.unlink()
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        save_image(path, content)
    assert (
        run_evaluate(
            tmp_path / "benchmark", tmp_path / "out", "--model", "telea", "--results", tmp_path / "perfect"
        )
        == 2
    )
    assert str(path) in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "telea", "--model", "Telea=prior"], "two methods are named"),
        (["--model", "telea:true"], "takes no labels"),
        (["--model", "votes"], "has no labels/"),
        (["--model", "nowhere"], "nowhere is no snapshot"),
        (["--results", "nowhere"], "nowhere is no directory"),
        (["--scores", "nowhere"], "nowhere is no output"),
        (["--scores", __file__], "holds no scores"),
        (["--model", "telea", "--limit", "1"], "at least 2 photos"),
        (["--metrics", "psnr,blur"], "unknown metric 'blur'"),
        (["-o", "ftp://bucket/run", "--model", "telea"], "unsupported URI scheme"),
    ],
)
def test_bad_usage_names_its_cause(root, tmp_path, capsys, options, message):
    unlabelled = shutil.copytree(
        root / "benchmark", tmp_path / "benchmark", ignore=shutil.ignore_patterns("labels")
    )
    assert run_evaluate(unlabelled, tmp_path / "out", *options) == 2
    assert message in capsys.readouterr().err


ON_EVERY_DEVICE = """
import sys, jax.numpy as jnp
from threegan_jax.evaluation import Method, evaluate, open_benchmark, telea

def fill(case):
    print(jnp.zeros(()).device.id)
    return telea().fill(case)

evaluate(open_benchmark(sys.argv[1]), [Method("telea", fill)], sys.argv[2])
"""


def test_every_device_is_used_and_changes_no_value(root, out, tmp_path):
    run = subprocess.run(
        [sys.executable, "-c", ON_EVERY_DEVICE, root / "benchmark", tmp_path],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    assert set(run.stdout) == set("01\n")
    assert read_metrics(tmp_path)["telea"]["all"] == pytest.approx(
        read_metrics(out)["telea"]["all"], rel=1e-4
    )


def test_selected_metrics_need_no_pretrained_network_and_no_bar_is_logged(
    root, out, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("THREEGAN_PRETRAINED", str(tmp_path / "absent"))
    assert run_evaluate(root / "benchmark", tmp_path, "--model", "telea", "--metrics", "psnr,ssim") == 0
    expected = {name: read_metrics(out)["telea"]["all"][name] for name in ("psnr", "ssim", "count")}
    assert read_metrics(tmp_path)["telea"]["all"] == expected
    assert capsys.readouterr().err == f"The report is {tmp_path}/report.html\n"


def test_registered_metric_is_tabulated_and_its_scores_merge_without_it(root, tmp_path):
    def compute_hole_area(result, truth, mask):
        return mask.sum() if mask.sum() > 400 else None

    evaluation.register_metric("area", compute_hole_area, title="<Area>", digits=0)
    try:
        assert run_evaluate(root / "benchmark", tmp_path, "--model=telea", "--metrics=area") == 0
    finally:
        del CUSTOM_METRICS["area"]
    assert run_evaluate(root / "benchmark", tmp_path / "merged", "--scores", tmp_path) == 0
    assert read_metrics(tmp_path / "merged")["telea"] == {
        "00-10": {"count": 2},
        "10-20": {"area": 30 * 26, "count": 2},
        "all": {"area": 30 * 26, "count": 4},
    }
    assert "<Area> ↓" in Page((tmp_path / "merged/report.html").read_text(encoding="utf-8")).text


def test_output_in_a_bucket_is_written_there_and_merges(root, local_bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        run_evaluate(
            root / "benchmark", "gs://bucket/a", "--model=telea", "--metrics=psnr", "--keep-pictures"
        )
        == 0
    )
    assert run_evaluate(root / "benchmark", "merged", "--scores", "gs://bucket/a") == 0
    assert (
        Path("merged/report.html").read_bytes() == (local_bucket.root / "bucket/a/report.html").read_bytes()
    )
    assert not Path("gs:").exists()
