"""Invalid configs are rejected with a message that names the field."""

import pytest
from training_tools import EDGES, train, write_config_file

from threegan_jax.training.config_check import check_config, list_trained_stages
from threegan_jax.training.config_file import load_config


@pytest.mark.parametrize(
    "preset", ["default", "cpu", "smoke", "finetune", "segmenter", "paper", "edgeconnect", "partial_conv"]
)
def test_check_config_accepts_every_preset(preset):
    config = load_config(preset)
    check_config(config)
    assert list_trained_stages(config)[-1] == ("segmenter" if preset == "segmenter" else "texture")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--config.sede=1", "seed"),
        ("--config.stages.egdes.batch=1", "choose from edges, texture"),
        (f"{EDGES}.losses.l2.weight=1", "choose from adversarial, l1"),
        (f"{EDGES}.losses.l1.options.pre=hole", "choose from over, per"),
        (f"{EDGES}.optimizer.options.beta=0", "b1, b2"),
        (f"{EDGES}.model.wdith=8", "choose from width"),
        (f"{EDGES}.model.kind=unet", "paper_edges"),
        (f"{EDGES}.data.sise=64", "size"),
        (f"{EDGES}.data.size=40", "multiple of 32"),
        (f"{EDGES}.data.tint=much", "tint"),
        (f"{EDGES}.batch=many", "type int"),
        (f"{EDGES}.batch=0", "at least 1"),
        (f"{EDGES}.steps=0", "no budget"),
        (f"{EDGES}.losses=1", "is a group"),
        (f"{EDGES}.losses.*.weight=0", "nothing to learn"),
        ("--config.only=labels", "edges, texture, none"),
        ("--config.only=texture", "trains on the output of edges"),
        ("--config.parallel=jit", "shard_map, pmap"),
        ("--config.precision=half", "bfloat16"),
        ("--config.init=nowhere", "no snapshot"),
        ("--steps=3", "--config.FIELD=VALUE"),
        ("--config=tiny", "smoke"),
        ("--config=absent.py", "does not exist"),
    ],
)
def test_invalid_override_is_rejected_before_any_work(argument, message, tmp_path, capsys):
    assert train(tmp_path / "run", argument) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stage.step = 3", "steps"),
        ("stage.losses.mine = lambda inputs: 0", "needs function, log, options, start, weight"),
        ("stage.losses.mine = loss_config(lambda inputs: inputs.raw.mean(), 1)", "one number an example"),
        ("stage.losses.mine = loss_config(lambda inputs: inputs.features(inputs.raw), 1)", "vgg must be set"),
        ("stage.select = 'l2'", "choose from adversarial, l1, error"),
    ],
)
def test_invalid_config_file_is_rejected(text, message, tmp_path, capsys):
    assert train(tmp_path / "run", config=write_config_file(tmp_path, text)) == 2
    assert message in capsys.readouterr().err


def test_unknown_option_of_a_published_network_is_rejected(tmp_path, capsys):
    assert train(tmp_path, f"{EDGES}.model.wdith=8", config="paper") == 2
    assert "width" in capsys.readouterr().err
