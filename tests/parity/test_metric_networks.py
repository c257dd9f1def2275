"""Inception and LPIPS against torchvision and the `lpips` package, on the real weights."""

import jax
import lpips as reference_lpips
import numpy as np
import pytest
import torch
import torchvision

from threegan_jax.datasets.procedural import make_occluded_facade
from threegan_jax.networks import inception, lpips, vgg
from threegan_jax.networks.pretrained import load_pretrained


def make_image_pair(height, width):
    facade = make_occluded_facade(1, height, width)
    return np.stack([facade.photo, facade.truth]).astype(np.float32) / 255


def to_channels_first(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2)


def load_tensors(repository):
    return {name: torch.tensor(array) for name, array in load_pretrained(repository).items()}


@pytest.mark.parametrize("size", [(256, 256), (200, 420)], ids=["enlarged", "shrunk"])
def test_inception_features_equal_torchvisions(size):
    images = make_image_pair(*size)
    network = torchvision.models.inception_v3(aux_logits=False, init_weights=False).eval()
    network.load_state_dict(load_tensors(inception.REPOSITORY))
    network.fc = torch.nn.Identity()
    with torch.no_grad():
        resized = torch.nn.functional.interpolate(to_channels_first(images), (299, 299), mode="bilinear")
        expected = network(resized * 2 - 1).numpy()

    actual = jax.jit(inception.inception_features)(inception.load_inception(), images)

    assert expected.max() > 1
    np.testing.assert_allclose(actual, expected, atol=2e-4)


def test_lpips_equals_the_authors():
    images = make_image_pair(96, 136)
    # The package's own file is a pickle that PyTorch no longer opens, so it gets the converted weights.
    network = reference_lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
    backbone = load_tensors(lpips.BACKBONE)
    network.net.load_state_dict(
        {name: backbone[f"features.{name.partition('.')[2]}"] for name in network.net.state_dict()}
    )
    for linear, layer in zip(network.lins, lpips.LAYERS, strict=True):
        linear.model[-1].weight.data = torch.tensor(lpips.load_linear_weights()[layer])[None, :, None, None]
    with torch.no_grad():
        expected = network(*to_channels_first(images).split(1), normalize=True).item()

    @jax.jit
    def compute_distance(weights, a, b):
        return lpips.lpips_distance(vgg.vgg_features(weights, a), vgg.vgg_features(weights, b))

    actual = compute_distance(vgg.load_vgg(lpips.BACKBONE), images[:1], images[1:])

    assert expected > 0.05
    assert actual.item() == pytest.approx(expected, rel=1e-4)
