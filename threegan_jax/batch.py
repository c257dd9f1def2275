"""The batch that a data source passes to training."""

from flax import struct
from jax import Array


class Batch(struct.PyTreeNode):
    """The unmasked ground truth. Generators never receive it: they get a `Scene`."""

    image: Array  # (B, H, W, 3) float32 in [0, 1]
    labels: Array  # (B, H, W) uint8 class ids, or UNLABELLED
    hole: Array  # (B, H, W, 1) float32, 1 where the wall is to be hidden
    # (B, COUNT + 1, COUNT) bool: the classes that each id may mean in this photo's set. The last row is for
    # unlabelled pixels. For example, a set with no roof class labels roofs as wall.
    meanings: Array
    # (B, H, W) uint8 ids of `classes.OBJECT_NAMES`, or UNLABELLED. None unless `Options.objects` is set.
    objects: Array | None = None
