"""Losses: pure functions from `LossInputs` to a `Term`."""
