"""Data parallelism over every device of every host: the state is replicated, and the batch is sharded."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from threegan_jax.ops import backend
from threegan_jax.stages.stage import BATCH_AXIS


def get_precisions() -> dict[str, DTypeLike]:
    """Returns the compute type for each value of `config.precision`. The state is always float32."""
    fastest = jnp.float32 if backend.is_cpu() else jnp.bfloat16
    return {"auto": fastest, "float32": jnp.float32, "bfloat16": jnp.bfloat16}


def compile_concurrently(*calls: tuple[Any, tuple[Any, ...]]) -> list[Any]:
    """Returns an executable for each pair of a `Devices.compile` result and its arguments.

    Each is compiled in a thread while the next is traced. Hosts autotune together, so several hosts compile
    one at a time, in the same order.
    """
    with ThreadPoolExecutor(len(calls) if jax.process_count() == 1 else 1, "compile") as pool:
        futures = [
            pool.submit(function.lower(*arguments).compile, backend.get_compiler_options())
            for function, arguments in calls
        ]
        return [future.result() for future in futures]


class Devices:
    """Runs `function(state, replicated, sharded)` under `jit(shard_map)`. Its results must be replicated."""

    def __init__(self, devices: Sequence[Any] | None = None) -> None:
        self.all = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        self.local = [device for device in self.all if device.process_index == jax.process_index()]
        self._mesh = Mesh(np.array(self.all), (BATCH_AXIS,))

    def supports_aot_compilation(self) -> bool:
        """Returns whether `compile_concurrently` accepts the results of `compile`."""
        return True

    def rows(self, batch: int, passes: int = 1) -> range:
        """Returns this process's rows of a global batch of size `batch`, padded to divide over the devices.

        `passes` is the number of gradient accumulation passes, which must divide each device's rows.
        """
        rows_per_device = passes * math.ceil(batch / (len(self.all) * passes))
        first = self.all.index(self.local[0]) * rows_per_device
        return range(first, first + len(self.local) * rows_per_device)

    def compile(self, function: Callable[..., Any], *, donate: bool = False) -> Any:
        """Returns `function` for all devices. With `donate`, the results reuse the buffers of `state`."""
        replicated = PartitionSpec()
        mapped = jax.shard_map(
            function,
            mesh=self._mesh,
            in_specs=(replicated, replicated, PartitionSpec(BATCH_AXIS)),
            out_specs=replicated,
            check_vma=False,
        )
        options = backend.get_compiler_options()
        return jax.jit(mapped, donate_argnums=(0,) if donate else (), compiler_options=options)

    def replicate(self, tree: Any) -> Any:
        """Copies `tree`, which must be equal on every process, to every device."""
        return self._put_on_devices(jax.tree.map(np.array, tree), PartitionSpec())

    def split(self, tree: Any) -> Any:
        """Shards the first axis of `tree`, which holds this process's `rows`, over its devices."""
        return self._put_on_devices(tree, PartitionSpec(BATCH_AXIS))

    def fetch(self, tree: Any) -> Any:
        """Returns copies of replicated arrays in host memory, which stay valid after a donation."""
        return jax.tree.map(np.array, jax.device_get(tree))

    def _put_on_devices(self, tree: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(self._mesh, spec)
        if len(self.local) == len(self.all):
            return jax.device_put(tree, sharding)
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree)


class PmapDevices(Devices):
    """`Devices` under `pmap`, where every array has a leading axis of local devices."""

    def supports_aot_compilation(self) -> bool:
        return jax.process_count() == 1  # a lowered `pmap` expects global arguments, and a call local ones

    def compile(self, function: Callable[..., Any], *, donate: bool = False) -> Any:
        return jax.pmap(function, BATCH_AXIS, devices=self.all, donate_argnums=(0,) if donate else ())

    def replicate(self, tree: Any) -> Any:
        return self._put_stacked(jax.tree.map(lambda x: np.stack([x] * len(self.local)), tree))

    def split(self, tree: Any) -> Any:
        return self._put_stacked(jax.tree.map(lambda x: x.reshape(len(self.local), -1, *x.shape[1:]), tree))

    def fetch(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: np.array(x.addressable_data(0))[0, ...], tree)

    def _put_stacked(self, tree: Any) -> Any:
        mesh = Mesh(np.array(self.local), (BATCH_AXIS,))
        return jax.device_put(tree, NamedSharding(mesh, PartitionSpec(BATCH_AXIS)))


PARALLEL = {"shard_map": Devices, "pmap": PmapDevices}
