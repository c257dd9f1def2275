"""A started run keeps its values when a release changes its preset."""

import json

import optax
import pytest
from training_tools import ROOT

from threegan_jax.configs import smoke
from threegan_jax.errors import InputError
from threegan_jax.losses import pixels
from threegan_jax.training.config import loss_config, optimizer_config
from threegan_jax.training.config_description import add_defaults, describe_config, restore_value
from threegan_jax.training.config_file import load_config
from threegan_jax.training.run import resolve_config

RECORDS = json.loads((ROOT / "tests/fixtures/v1/training/run_records.json").read_text())
TEXTURE = "--config.stages.texture"


@pytest.mark.parametrize("preset", RECORDS)
def test_run_of_a_released_preset_resumes_with_its_recorded_config(preset):
    config, _ = resolve_config(load_config(preset), [], RECORDS[preset])
    assert describe_config(config) == add_defaults(RECORDS[preset]["config"])


@pytest.fixture
def resume_after_release(monkeypatch):
    """Starts a `smoke` run, changes that preset, and returns the recorded and the resumed descriptions."""
    get_old_config = smoke.get_config

    def get_new_config():
        config = get_old_config()
        config.only = "texture"
        stage = config.stages.texture
        stage.update(steps=0, minutes=5.0, batch=16)
        stage.model.update(planner=(4, 4, 1))
        stage.data.whole_share = 0.9
        stage.optimizer = optimizer_config(optax.sgd, 0.1, momentum=0.9)
        stage.losses.variation = loss_config(pixels.total_variation, 1)
        del stage.losses["blend"]
        return config

    def resume(first_overrides, second_overrides, edit=lambda config: config):
        config, preset = resolve_config(edit(load_config("smoke")), first_overrides, None)
        record = json.loads(json.dumps({"config": describe_config(config), "preset": preset}))
        monkeypatch.setattr(smoke, "get_config", get_new_config)
        resumed, _ = resolve_config(edit(load_config("smoke")), second_overrides, record)
        return record["config"], describe_config(resumed)

    return resume


@pytest.mark.parametrize(
    "overrides", [[], [f"{TEXTURE}.losses.blend.weight=3", f"{TEXTURE}.batch=16", f"{TEXTURE}.minutes=2"]]
)
def test_same_command_gives_the_recorded_config(resume_after_release, overrides):
    recorded, resumed = resume_after_release(overrides, overrides)
    assert resumed == recorded


def test_config_file_that_builds_on_the_preset_gives_the_recorded_config(resume_after_release):
    def edit(config):
        config.stages.texture.update(batch=2, steps=9, minutes=0.0)
        config.stages.texture.losses.l1 = loss_config(pixels.masked_l1, 1)
        return config

    recorded, resumed = resume_after_release([], [], edit)
    assert resumed == recorded


def test_new_override_is_applied_even_if_it_equals_the_new_preset(resume_after_release):
    recorded, resumed = resume_after_release(["--config.only=edges"], [f"{TEXTURE}.batch=16"])
    assert (recorded["stages"]["texture"]["batch"], resumed["stages"]["texture"]["batch"]) == (4, 16)
    assert resumed["only"] == ""


@pytest.mark.parametrize(
    "name", ["json.loads", "threegan_jax.training.run.json.loads", "threegan_jax.absent"]
)
def test_restore_value_resolves_only_the_packages_own_functions(name):
    with pytest.raises(InputError, match="does not have"):
        restore_value("function", name)
