"""The paper's and the baselines' networks against PyTorch, on the same weights."""

import functools

import jax
import numpy as np
import peer
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F

from threegan_jax.batch import Batch
from threegan_jax.datasets.procedural import draw_facade
from threegan_jax.networks import vgg
from threegan_jax.networks.edgeconnect import Generator
from threegan_jax.networks.partial_conv import PartialUNet
from threegan_jax.networks.patch_critic import PatchCritic
from threegan_jax.networks.pretrained import IMAGENET_MEAN, IMAGENET_STD, load_pretrained
from threegan_jax.networks.spectral import SpectralConv
from threegan_jax.training.config_file import load_config
from threegan_jax.training.devices import Devices
from threegan_jax.training.step import compute_gradients
from threegan_jax.training.task import Frozen, NetworkState, TrainState, make_task

PHOTOS = np.stack([draw_facade(seed, 64, 96)[0] for seed in (1, 2)]).astype(np.float32) / 255
HOLES = np.zeros((2, 64, 96, 1), np.float32)
HOLES[0, 10:50, 20:70] = HOLES[1, 40:, :30] = 1


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def nchw(x):
    return torch.tensor(np.asarray(x)).permute(0, 3, 1, 2).contiguous()


def assert_close(ours, theirs, tolerance=1e-4):
    if isinstance(theirs, torch.Tensor):
        theirs = theirs.detach().permute(0, 2, 3, 1).numpy()
    assert np.shape(ours) == theirs.shape
    assert np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs)


def convolutions(module):
    return [layer for layer in module.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)]


def kernel(layer, gradient=False):
    weight = layer.parametrizations.weight.original if hasattr(layer, "parametrizations") else layer.weight
    order = (2, 3, 0, 1) if isinstance(layer, nn.ConvTranspose2d) else (2, 3, 1, 0)
    return (weight.grad if gradient else weight).detach().permute(order).numpy().copy()


def converge(module):
    """Runs the power iterations to their end, where PyTorch's order of the two half steps is ours."""
    for layer in convolutions(module):
        for _ in range(500 if hasattr(layer, "parametrizations") else 0):
            _ = layer.weight
    return module


def variables(names, layers):
    """Ours, from PyTorch's layers in the same order."""
    found = {"params": {}, "spectral": {}}
    for name, layer in zip(names, layers, strict=True):
        found["params"][name] = {"kernel": kernel(layer)}
        if hasattr(layer, "parametrizations"):
            found["spectral"][name] = {"u": layer.parametrizations.weight[0]._u.numpy().copy()}
    return found


def generator_names(blocks):
    return ["first", "down1", "down2", *(f"block{i}{j}" for i in range(blocks) for j in "ab"), "up1", "up2"]


def generator_variables(reference, blocks):
    *layers, last = convolutions(reference)
    found = variables(generator_names(blocks), layers)
    found["params"] |= {"kernel": kernel(last), "bias": last.bias.detach().numpy()}
    return found


def critic_variables(reference):
    return variables([f"SpectralConv_{i}" for i in range(5)], reference.layers)


@pytest.mark.parametrize(("spectral", "width"), [(False, 64), (True, 8)])
def test_generator(spectral, width):
    reference = converge(peer.generator(3, 3, spectral, width))
    ours = jax.jit(Generator(3, width, spectral=spectral).apply)(generator_variables(reference, 8), PHOTOS)
    assert_close(ours, reference(nchw(PHOTOS)))


def test_critic():
    reference = converge(peer.Critic(3, (16, 32, 64, 128)))
    logits, features = jax.jit(PatchCritic((16, 32, 64, 128)).apply)(critic_variables(reference), PHOTOS)
    expected = reference(nchw(PHOTOS))
    for ours, theirs in zip((*features, logits), (*expected, expected[-1]), strict=True):
        assert_close(ours, theirs)


def test_spectral_norm_takes_the_same_steps():
    reference = nn.utils.spectral_norm(nn.Conv2d(3, 8, 3, 2, 1))
    weight, bias = (x.detach().numpy() for x in (reference.weight_orig.permute(2, 3, 1, 0), reference.bias))
    params, kept = {"kernel": weight, "bias": bias}, {"spectral": {"u": reference.weight_u.numpy().copy()}}
    apply = jax.jit(functools.partial(SpectralConv(8, (3, 3), 2, 1).apply, mutable="spectral"))
    for _ in range(3):
        ours, kept = apply({"params": params, **kept}, PHOTOS)
        assert_close(ours, reference(nchw(PHOTOS)), 1e-5)
        assert_close(kept["spectral"]["u"], reference.weight_u.numpy(), 1e-5)


@pytest.mark.parametrize("depth", [16, 19], ids=["16 trained", "19 random"])
def test_vgg(depth):
    repository, reference = (
        f"timm/vgg{depth}.tv_in1k",
        torchvision.models.vgg.cfgs["D" if depth == 16 else "E"],
    )
    layers = torchvision.models.vgg.make_layers(reference)
    named = nn.ModuleDict({"features": layers})
    if depth == 16:
        arrays = load_pretrained(repository)
        named.load_state_dict({name: torch.tensor(arrays[name]) for name in named.state_dict()})
    weights = vgg.convert_torch_weights(
        {k: x.numpy() for k, x in named.state_dict().items()}, vgg.DEPTHS[repository]
    )
    ours = jax.jit(vgg.vgg_features)(weights, PHOTOS)
    x, block, index = nchw((PHOTOS - IMAGENET_MEAN) / IMAGENET_STD), 1, 1
    for layer in layers:
        x = layer(x)
        if isinstance(layer, nn.ReLU):
            assert_close(ours.pop(f"relu{block}_{index}"), x)
            index += 1
        elif isinstance(layer, nn.MaxPool2d):
            assert_close(ours.pop(f"pool{block}"), x)
            block, index = block + 1, 1
    assert not ours


def partial_convolution(x, mask, params, stride):
    """Liu et al.'s eq. 1 and 2, with a mask for every channel."""
    weight = torch.tensor(np.asarray(params["kernel"])).permute(3, 2, 0, 1)
    convolve = functools.partial(F.conv2d, stride=stride, padding=weight.shape[-1] // 2)
    seen = convolve(mask, torch.ones_like(weight))
    y = convolve(x * mask, weight) * weight[0].numel() / seen
    if "bias" in params:
        y += torch.tensor(np.asarray(params["bias"]))[:, None, None]
    return torch.where(seen > 0, y, 0), (seen > 0).float()


@pytest.mark.parametrize("training", [False, True])
def test_partial_convolution_unet(training):
    network, random = PartialUNet("batch", (4, 6, 8, 8, 8, 8)), np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, jax.random.key(0), PHOTOS, 1 - HOLES)
    given = jax.tree.map(lambda x: np.float32(random.normal(0, 0.3, x.shape)), shapes)
    given["batch_stats"] = jax.tree.map(np.exp, given["batch_stats"])
    params, kept = given["params"], jax.tree.map(torch.tensor, given["batch_stats"])

    def norm(x, name):
        if name not in kept:
            return x
        scale, bias = (torch.tensor(params[name][part]) for part in ("scale", "bias"))
        return F.batch_norm(x, kept[name]["mean"], kept[name]["variance"], scale, bias, training)

    x, mask, skips = nchw(PHOTOS), nchw(1 - HOLES).expand(-1, 3, -1, -1), []
    for i in range(6):
        skips.append((x, mask))
        x, mask = partial_convolution(x, mask, params[f"down{i}"], 2)
        x = F.relu(norm(x, f"down{i}_norm"))
    for i in reversed(range(6)):
        height, width = skips[i][0].shape[2:]
        grown = [F.interpolate(a, scale_factor=2)[..., :height, :width] for a in (x, mask)]
        joined = [torch.cat(pair, 1) for pair in zip(grown, skips[i], strict=True)]
        x, mask = partial_convolution(*joined, params[f"up{i}"], 1)
        x = F.leaky_relu(norm(x, f"up{i}_norm"), 0.2) if i else x

    def on_device(photo, hole):
        weights = np.ones(1, np.float32) if training else None
        return network.apply(given, photo, 1 - hole, weights, mutable="batch_stats")

    ours, updated = jax.jit(jax.vmap(on_device, axis_name="batch"))(PHOTOS[:, None], HOLES[:, None])
    assert_close(ours[:, 0], x)
    jax.tree.map(lambda a, b: assert_close(a[0], b.numpy()), updated["batch_stats"], kept)


def test_the_trainers_edgeconnect_step_has_the_peers_losses_and_gradients():
    config = load_config("edgeconnect").stages.texture
    config.model.update(width=8, blocks=2, critic_widths=(8, 8, 16, 16))
    config.batch = 2
    task = make_task("texture", config)
    reference = converge(peer.ColourStage(peer.generator(4, 3, False, 8, 2), peer.Critic(3, (8, 8, 16, 16))))
    batch = Batch(PHOTOS, np.zeros((2, 64, 96), np.uint8), HOLES, np.ones((2, 9, 8), bool))
    edges = jax.jit(lambda batch: task.make_inputs(Frozen(), batch, None).edges)(batch)
    painting, judging = reference(nchw(PHOTOS), nchw(edges), nchw(HOLES))
    (painting + judging).backward()

    def player(name, found):
        return NetworkState({collection: {name: x} for collection, x in found.items() if x}, None)

    generator = player("network", generator_variables(reference.painter, 2))
    critic = player("PatchCritic_0", critic_variables(reference.critic))
    state = TrainState(np.int32(0), np.zeros(2, np.uint32), generator, critic, None)
    layers = iter((kernel(layer), layer.bias.numpy()) for layer in convolutions(reference.vgg))
    frozen = Frozen([[next(layers) for _ in range(depth)] for depth in vgg.DEPTHS[config.vgg]])
    run = Devices(jax.devices()[:1]).compile(lambda *args: compute_gradients(task, *args, np.float32(0)))
    grads, _, figures = run(state, frozen, batch)

    total = sum(loss.weight * figures[f"loss/{name}"].compute() for name, loss in task.losses.items())
    assert float(total) == pytest.approx(painting.item(), rel=1e-4)
    assert float(figures["critic_loss/critic"].compute()) == pytest.approx(judging.item(), rel=1e-4)
    ours = grads["generator"]["network"]
    ours = [*(ours[name] for name in generator_names(2)), ours, *grads["critic"]["PatchCritic_0"].values()]
    for found, layer in zip(
        ours, convolutions(reference.painter) + list(reference.critic.layers), strict=True
    ):
        assert_close(found["kernel"], kernel(layer, gradient=True), 5e-3)
