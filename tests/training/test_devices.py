"""Several devices and several processes, all on this machine's CPU."""

import json
import shutil

import pytest
from training_tools import ONE_STAGE, ROOT, TOY, assert_same_state, run_job, train

from threegan_jax.training.logs import read_metrics


@pytest.mark.parametrize(("devices", "processes"), [(8, 1), (2, 2)])
def test_gradients_and_losses_equal_those_of_one_device(devices, processes):
    script = [
        ROOT / "tests/support/device_agreement.py",
        "--config",
        TOY,
        ONE_STAGE,
        "--config.stages.edges.batch=11",
    ]
    output = run_job([*script, "--modes=shard_map,pmap,shard_map:2"], devices, processes)
    results = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert [(x["devices"], x["processes"]) for x in results] == [(devices * processes, processes)] * 3
    for result in results:
        assert {"generator gradient", "critic gradient", "loss/l1"} <= result["differences"].keys()
        assert max(result["differences"].values()) < 1e-5


def test_checkpoint_from_8_devices_resumes_on_1_device_and_on_2_processes(tmp_path):
    def make_command(name):
        return ["-m", "threegan_jax", "train", "--config", TOY, ONE_STAGE, "--workdir", tmp_path / name]

    run_job(make_command("eight"), devices=8)
    for name in "one", "two":
        shutil.copytree(tmp_path / "eight", tmp_path / name, ignore=shutil.ignore_patterns("8", "12"))
    assert train(tmp_path / "one", ONE_STAGE) == 0
    assert "resuming from step 4" in run_job([*make_command("two"), "--config.parallel=pmap"], processes=2)
    for name in "one", "two":
        assert_same_state(tmp_path / name, tmp_path / "eight", tolerance=1e-4)
        actual, expected = (read_metrics(tmp_path / x / "edges")[-1] for x in (name, "eight"))
        assert actual["error"] == pytest.approx(expected["error"], rel=1e-4)


def test_dropout_and_noise_are_the_same_on_any_number_of_devices():
    script = [ROOT / "tests/support/device_agreement.py", "--config", ROOT / "examples/custom_generator.py"]
    output = run_job([*script, "--config.stages.texture.model.width=4", "--modes=shard_map"], devices=3)
    (result,) = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    assert {"generator gradient", "critic gradient"} <= result["differences"].keys()
    assert max(result["differences"].values()) < 1e-5
