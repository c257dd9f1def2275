"""Runs one method over a benchmark. Each worker holds one photo and its results, so memory is constant."""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jax import Array
from tqdm import tqdm

from threegan_jax.errors import InputError
from threegan_jax.evaluation import metrics
from threegan_jax.evaluation.benchmark import Benchmark, Case
from threegan_jax.evaluation.methods import Fill, Method
from threegan_jax.evaluation.metrics import DISTRIBUTION_METRICS, SumCount
from threegan_jax.evaluation.scores import Scores, read_kept_image
from threegan_jax.image_files.atomic import write_atomically
from threegan_jax.image_files.png import encode_png_array
from threegan_jax.networks import inception, lpips, vgg
from threegan_jax.ops import backend
from threegan_jax.plugins.metrics import CUSTOM_METRICS, MetricFormat, compute_custom_metrics

WORKERS_PER_ACCELERATOR = 8  # it stays busy while other workers read files and compute pixel metrics
PRECISION = "float32"  # an accelerator's faster default would make the metrics depend on the device


class MetricNetworks(NamedTuple):
    """A network is None if no selected metric uses it."""

    vgg: vgg.VggWeights | None
    inception: inception.InceptionWeights | None


def load_metric_networks(names: Collection[str]) -> dict[Any, MetricNetworks]:
    """Returns, by local device, the pretrained networks that the metrics `names` use."""
    networks = MetricNetworks(
        vgg.load_vgg(lpips.BACKBONE) if "lpips" in names else None,
        inception.load_inception() if any(name in names for name in DISTRIBUTION_METRICS) else None,
    )
    return {device: jax.device_put(networks, device) for device in jax.local_devices()}


def score_method(
    method: Method,
    benchmark: Benchmark,
    formats: dict[str, MetricFormat],
    networks: dict[Any, MetricNetworks],
    image_directory: epath.Path | None = None,
) -> Scores:
    """Computes the metrics in `formats`, with the photos distributed over the devices of `networks`.

    The results are written to `image_directory`, or else to a temporary directory, for the report.
    """
    devices = list(networks)
    directory = image_directory or epath.Path(tempfile.mkdtemp(prefix="threegan-"))
    read_image = functools.partial(read_kept_image, directory)
    if not image_directory:
        weakref.finalize(read_image, shutil.rmtree, directory, ignore_errors=True)

    def score_photo(index: int) -> tuple[list[dict[str, SumCount]], np.ndarray, int]:
        device = devices[index % len(devices)]
        cases = benchmark.read_cases(benchmark.stems[index])
        with jax.default_device(device), jax.default_matmul_precision(PRECISION):
            fills = [_fill_case(method, case) for case in cases]
            images = np.stack([cases[0].image, *(fill.image for fill in fills)])
            distances, features = jax.device_get(_apply_networks(networks[device], jnp.asarray(images)))
        sums, altered_count = [], 0
        for case, fill, distance in zip(cases, fills, distances, strict=True):
            sums.append(_compute_sums(method, case, fill, formats) | {"lpips": (distance, 1)})
            altered_count += bool(np.any((fill.image != case.image) & ~case.mask[..., None]))
            write_atomically(directory / case.relative_path, encode_png_array(fill.image))
        return sums, features, altered_count

    # On the CPU, XLA already uses every core for one photo.
    per_device = 1 if devices[0].platform == "cpu" else min(WORKERS_PER_ACCELERATOR, os.cpu_count() or 1)
    count = len(benchmark.stems)
    with ThreadPoolExecutor(per_device * len(devices)) as pool:
        results = pool.map(score_photo, range(count))
        # With `disable=None`, the bar is drawn only if stderr is a terminal.
        sums, features, altered_counts = zip(
            *tqdm(results, method.name, count, unit="photo", disable=None), strict=True
        )

    arrays = {
        name: np.array([[case.get(name, (0, 0)) for case in photo] for photo in sums], np.float64)
        for name in formats.keys() & {name for photo in sums for case in photo for name in case}
    }
    return Scores(
        method.name, method.labels, arrays, np.stack(features), sum(altered_counts), read_image, formats
    )


@backend.jit
def _apply_networks(networks: MetricNetworks, images: Array) -> tuple[Array, Array]:
    """Returns the LPIPS of `images[1:]` from the truth, `images[0]`, and all their Inception features."""
    images = images / 255
    distances, features = jnp.zeros(len(images) - 1), jnp.zeros((len(images), 0))
    if networks.vgg is not None:
        layers = vgg.vgg_features(networks.vgg, images)
        truth, results = (
            {name: x[rows] for name, x in layers.items()} for rows in (slice(1), slice(1, None))
        )
        distances = lpips.lpips_distance(results, truth)
    if networks.inception is not None:
        features = inception.inception_features(networks.inception, images)
    return distances, features


def _fill_case(method: Method, case: Case) -> Fill:
    fill = method.fill(method.make_input(case))
    if fill.image.shape != case.image.shape or fill.image.dtype != np.uint8:
        raise InputError(
            f"{method.name} returned {fill.image.dtype} {fill.image.shape} for {case.interval}/{case.stem}; "
            f"expected uint8 {case.image.shape}"
        )
    return fill


def _compute_sums(method: Method, case: Case, fill: Fill, names: Collection[str]) -> dict[str, SumCount]:
    values = compute_custom_metrics(
        [x for x in names if x in CUSTOM_METRICS], fill.image, case.image, case.mask
    )
    for function in metrics.mae, metrics.ssim, metrics.psnr:
        if function.__name__ in names:
            values[function.__name__] = function(fill.image, case.image)
    sums: dict[str, SumCount] = {name: (value, 1) for name, value in values.items()}
    if case.labels is not None:
        region = case.mask & metrics.find_known_pixels(case.labels)
        if fill.labels is not None:
            sums |= metrics.compute_label_sums(fill.labels, case.labels, region)
        if fill.edges is not None:
            sums |= metrics.compute_edge_sums(fill.edges, method.true_edges(case), region)
    return sums
