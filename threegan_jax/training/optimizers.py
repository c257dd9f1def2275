"""The `default` preset's optimiser and schedule."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array


def muon(rate: float, weight_decay: float = 0.1) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) on the inner kernels, with steps of Adam's size, and Adam on the rest."""

    def get_muon_dimensions(path: tuple[Any, ...], x: Array) -> optax.contrib.MuonDimensionNumbers | None:
        if path[-1].key != "kernel" or min(x.shape[-2:]) < 32:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(x.ndim - 1)), x.ndim - 1)

    return optax.contrib.muon(
        rate,
        weight_decay=weight_decay,
        consistent_rms=0.2,
        adam_b2=0.99,
        muon_weight_dimension_numbers=lambda params: jax.tree.map_with_path(get_muon_dimensions, params),
    )


def trapezoid(progress: Array) -> Array:
    """Returns the rate's factor: a warm-up over 2% of the budget, and a linear decay over the last 60%."""
    return jnp.minimum(0.05 + progress / 0.02, jnp.minimum(1, 0.02 + (1 - progress) / 0.6))
