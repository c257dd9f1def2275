"""Third-party pretrained weights, from Hugging Face or from a local directory."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

from threegan_jax.errors import RunError

# For machines with no network: a directory that holds <owner>/<name>/model.safetensors.
DIRECTORY_VARIABLE = "THREEGAN_PRETRAINED"
# A repository that is not listed is read at its main branch.
REVISIONS = {
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


def load_pretrained(repository: str) -> dict[str, np.ndarray]:
    """Returns the arrays of `repository`, such as "timm/vgg16.tv_in1k", under their PyTorch names."""
    with _locate_weights(repository) as path:
        return safetensors.numpy.load_file(path)


def check_pretrained(repository: str) -> None:
    """Downloads `repository` if necessary, and raises RunError unless its weights file is complete."""
    with _locate_weights(repository) as path, safetensors.safe_open(path, "numpy"):
        pass


@contextlib.contextmanager
def _locate_weights(repository: str) -> Iterator[str | Path]:
    """Yields the path of the weights file, and converts any failure to read it into a RunError."""
    directory = os.environ.get(DIRECTORY_VARIABLE)
    try:
        if directory:
            yield Path(directory, repository, "model.safetensors")
        else:
            from huggingface_hub import hf_hub_download

            yield hf_hub_download(repository, "model.safetensors", revision=REVISIONS.get(repository))
    except MemoryError:
        raise
    except Exception as error:
        raise RunError(
            f"cannot load {repository} from {directory or 'Hugging Face'}: {error}. With no network, put it "
            f"at DIR/{repository}/model.safetensors and set {DIRECTORY_VARIABLE}=DIR"
        ) from error
