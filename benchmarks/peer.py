"""The peer: EdgeConnect (Nazeri et al. 2019) in plain PyTorch, written from its published description.

speed.py times it, and tests/parity holds our networks and losses to it. Tensors are NCHW in [0, 1].
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

PERCEPTUAL_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
STYLE_LAYERS = ("relu2_2", "relu3_4", "relu4_4", "relu5_2")


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def generator(inputs: int, outputs: int, spectral: bool, width: int = 64, blocks: int = 8) -> nn.Module:
    """Returns logits."""

    def normed(layer: nn.Module) -> tuple[nn.Module, nn.Module]:
        return spectral_norm(layer) if spectral else layer, nn.InstanceNorm2d(layer.out_channels)

    def activated(layer: nn.Module) -> tuple[nn.Module, ...]:
        return *normed(layer), nn.ReLU(inplace=True)

    def block(width: int) -> Residual:
        return Residual(
            nn.ReflectionPad2d(2),
            *activated(nn.Conv2d(width, width, 3, dilation=2, bias=not spectral)),
            nn.ReflectionPad2d(1),
            *normed(nn.Conv2d(width, width, 3, bias=not spectral)),
        )

    return nn.Sequential(
        nn.ReflectionPad2d(3),
        *activated(nn.Conv2d(inputs, width, 7)),
        *activated(nn.Conv2d(width, 2 * width, 4, 2, 1)),
        *activated(nn.Conv2d(2 * width, 4 * width, 4, 2, 1)),
        *(block(4 * width) for _ in range(blocks)),
        *activated(nn.ConvTranspose2d(4 * width, 2 * width, 4, 2, 1)),
        *activated(nn.ConvTranspose2d(2 * width, width, 4, 2, 1)),
        nn.ReflectionPad2d(3),
        nn.Conv2d(width, outputs, 7),
    )


class Critic(nn.Module):
    """The 70 × 70 PatchGAN. Returns each layer's activations; the last are the logits."""

    def __init__(self, inputs: int, widths: tuple[int, ...] = (64, 128, 256, 512)) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            spectral_norm(nn.Conv2d(before, after, 4, stride, 1, bias=False))
            for before, after, stride in zip((inputs, *widths), (*widths, 1), (2, 2, 2, 1, 1), strict=True)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        activations = []
        for layer in self.layers[:-1]:
            x = F.leaky_relu(layer(x), 0.2, inplace=True)
            activations.append(x)
        return [*activations, self.layers[-1](x)]


class Vgg19(nn.Module):
    """Frozen, with random weights, which cost the same time as trained ones."""

    def __init__(self) -> None:
        super().__init__()
        self.layers, before = nn.ModuleDict(), 3
        for block, (depth, width) in enumerate([(2, 64), (2, 128), (4, 256), (4, 512), (4, 512)], 1):
            for i in range(1, depth + 1):
                layer = self.layers[f"relu{block}_{i}"] = nn.Conv2d(before, width, 3, padding=1)
                nn.init.kaiming_normal_(layer.weight)
                before = width
        self.requires_grad_(False)

    def forward(self, x: Tensor, layer_names: tuple[str, ...]) -> list[Tensor]:
        activations = []
        for name, layer in self.layers.items():
            x = F.relu(layer(F.max_pool2d(x, 2) if name in PERCEPTUAL_LAYERS[1:] else x), inplace=True)
            if name in layer_names:
                activations.append(x)
            if name == layer_names[-1]:
                break
        return activations


class Chain(nn.Module):
    """The two generators. Canny is left out, in the peer's favour."""

    def __init__(self) -> None:
        super().__init__()
        self.outliner, self.painter = generator(3, 1, spectral=True), generator(4, 3, spectral=False)

    def forward(self, image: Tensor, edges: Tensor, mask: Tensor) -> Tensor:
        grey = whiten_hole(image.mean(1, keepdim=True), mask)
        edges = torch.sigmoid(self.outliner(torch.cat([grey, edges * (1 - mask), mask], 1)))
        return generate_texture(self.painter, image, edges, mask) * mask + image * (1 - mask)


class ColourStage(nn.Module):
    """The second GAN. Returns the generator's loss and the critic's, from one generator pass."""

    def __init__(self, painter: nn.Module | None = None, critic: Critic | None = None) -> None:
        super().__init__()
        self.painter, self.critic = painter or generator(4, 3, spectral=False), critic or Critic(3)
        self.vgg = Vgg19()

    def forward(self, image: Tensor, edges: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        def compute_vgg_distance(ours: Tensor, true: Tensor, layers: tuple[str, ...], of: Callable) -> Tensor:
            pairs = zip(self.vgg(ours, layers), self.vgg(true, layers), strict=True)
            return sum(F.l1_loss(of(a), of(b)) for a, b in pairs)

        output = generate_texture(self.painter, image, edges, mask)
        critic_loss = (
            compute_gan_loss(self.critic(image), real=True)
            + compute_gan_loss(self.critic(output.detach()), real=False)
        ) / 2
        constant = {name: weight.detach() for name, weight in self.critic.named_parameters()}
        generator_loss = (
            0.1 * compute_gan_loss(torch.func.functional_call(self.critic, constant, output), real=True)
            + F.l1_loss(output, image) / mask.mean()
            + 0.1 * compute_vgg_distance(output, image, PERCEPTUAL_LAYERS, lambda x: x)
            + 250 * compute_vgg_distance(output * mask, image * mask, STYLE_LAYERS, gram)
        )
        return generator_loss, critic_loss


def compute_gan_loss(activations: list[Tensor], real: bool) -> Tensor:
    logits = activations[-1]
    return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, float(real)))


def whiten_hole(image: Tensor, mask: Tensor) -> Tensor:
    return image * (1 - mask) + mask


def generate_texture(painter: nn.Module, image: Tensor, edges: Tensor, mask: Tensor) -> Tensor:
    return (torch.tanh(painter(torch.cat([whiten_hole(image, mask), edges], 1))) + 1) / 2


def gram(x: Tensor) -> Tensor:
    rows = x.flatten(2)
    return rows @ rows.transpose(1, 2) / x[0].numel()


def make_workload(
    training: bool, batch: int, compiled: bool, device_type: str
) -> tuple[Callable, Callable, dict]:
    """Returns a function that dispatches one step or chain at 256 px, one that waits, and metadata.

    It runs eagerly in float32, as published, or `compiled`: bfloat16 and `torch.compile`.
    """
    device = torch.device("cuda" if device_type == "gpu" else "cpu")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    image = torch.rand(batch, 3, 256, 256).to(device)
    edges, mask = (torch.rand(2, batch, 1, 256, 256) < 0.3).float().to(device)
    network = (ColourStage() if training else Chain().eval()).to(device)
    forward = torch.autocast(device.type, torch.bfloat16, enabled=compiled)(
        torch.compile(network) if compiled else network
    )
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    name = torch.cuda.get_device_name() if device.type == "cuda" else "cpu"
    metadata = {"batch": batch, "device": name, "library": f"torch {torch.__version__}"}
    if not training:
        return torch.no_grad()(lambda: forward(image, edges, mask)), wait, metadata

    rates = {network.painter: 1e-4, network.critic: 1e-5}
    groups = [{"params": module.parameters(), "lr": rate} for module, rate in rates.items()]
    optimizer = torch.optim.Adam(groups, betas=(0.0, 0.9))

    def step() -> None:
        optimizer.zero_grad()
        sum(forward(image, edges, mask)).backward()
        optimizer.step()

    return step, wait, metadata
