"""Sources of façades, and the batches made of them."""

from threegan_jax.datasets.factory import open_source
from threegan_jax.datasets.source import Source

__all__ = ["Source", "open_source"]
