"""Snapshot selection."""

import numpy as np
from training_tools import load_last_state, read_validations

from threegan_jax.inference.snapshot import load_model
from threegan_jax.training.validation import compute_selection_cost, read_selection


def test_best_trained_step_is_selected_and_never_step_0(two_stage_run):
    metrics, best = read_validations(two_stage_run / "edges"), read_selection(two_stage_run / "best/edges")
    assert max(metrics, key=lambda step: metrics[step]["loss/l1"]) == 0
    assert best["step"] == max((4, 8, 12), key=lambda step: metrics[step]["loss/l1"]) != 12
    assert best["start"]["error"] == metrics[0]["error"]
    assert compute_selection_cost("last", 8, {}) < compute_selection_cost("last", 4, {})

    assert read_selection(two_stage_run / "best/texture")["step"] == 12
    kept, state = load_model(two_stage_run).variables["texture"], load_last_state(two_stage_run, "texture")
    np.testing.assert_array_equal(kept["params"]["Dense_0"]["bias"], state["average:Dense_0:bias"])
    vector = state["generator:variables:spectral:SpectralConv_0:u"]
    np.testing.assert_array_equal(kept["spectral"]["SpectralConv_0"]["u"], vector)
