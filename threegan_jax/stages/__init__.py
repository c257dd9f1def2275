"""The stages of the chain. A config or a snapshot names a kind, with the options that its builder takes."""

from threegan_jax.stages.registry import build_stage, register_stage

__all__ = ["build_stage", "register_stage"]
