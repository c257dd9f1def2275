"""`export --which last`."""

import numpy as np
from training_tools import load_last_state

from threegan_jax import cli
from threegan_jax.inference.snapshot import load_model
from threegan_jax.training.validation import read_selection


def test_export_which_last_writes_the_newest_checkpoints_average(two_stage_run, tmp_path):
    assert read_selection(two_stage_run / "best/edges")["step"] != 12
    assert cli.main(["export", str(two_stage_run), "-o", str(tmp_path), "--which", "last"]) == 0
    model, best = load_model(tmp_path), load_model(two_stage_run)
    assert model.architectures == best.architectures
    variables, state = model.variables["edges"], load_last_state(two_stage_run)
    bias = variables["params"]["Dense_0"]["bias"]
    np.testing.assert_array_equal(bias, np.float16(state["average:Dense_0:bias"]))
    assert not np.allclose(bias, best.variables["edges"]["params"]["Dense_0"]["bias"], atol=1e-3)
    vector = state["generator:variables:spectral:SpectralConv_0:u"]
    np.testing.assert_array_equal(variables["spectral"]["SpectralConv_0"]["u"], vector)


def test_export_which_last_rejects_a_snapshot(two_stage_run, tmp_path, capsys):
    assert cli.main(["export", str(two_stage_run / "best/edges"), "-o", str(tmp_path), "--which=last"]) == 2
    assert "no work directory" in capsys.readouterr().err
