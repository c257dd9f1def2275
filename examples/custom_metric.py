"""A metric of your own, in validation and in the tables of `evaluate`, and a loss that is only logged.

    threegan train --config examples/custom_metric.py --workdir runs/sharpness
    threegan evaluate BENCHMARK -o runs/evaluation --model runs/sharpness --model telea \
        --plugin examples/custom_metric.py --metrics psnr,sharpness
"""

import cv2
import numpy as np
from ml_collections import ConfigDict

from threegan_jax import register_metric
from threegan_jax.configs import smoke
from threegan_jax.losses import pixels
from threegan_jax.training.config import loss_config


def compute_sharpness(result: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> float | None:
    """Returns the fill's mean absolute Laplacian as a fraction of the truth's, capped at 1."""
    result_detail, true_detail = (np.abs(cv2.Laplacian(x, cv2.CV_32F))[mask].sum() for x in (result, truth))
    return min(result_detail / true_detail, 1.0) if true_detail else None


register_metric("sharpness", compute_sharpness, higher_is_better=True, title="Sharpness", digits=3)


def get_config() -> ConfigDict:
    config = smoke.get_config()
    config.order = "texture"
    config.stages.texture.select = "-sharpness"
    config.stages.texture.losses.variation = loss_config(pixels.total_variation, 0, log=True)
    return config
