import jax
import numpy as np
import timm
import torch

from threegan_jax.networks import resnet
from threegan_jax.networks.pretrained import load_pretrained


def test_backbone_matches_timm_from_float32_and_float16_weights():
    arrays = load_pretrained("timm/resnet18.a1_in1k")
    reference = timm.create_model("resnet18").eval()
    reference.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    x = np.random.default_rng(0).normal(size=(1, 64, 96, 4)).astype(np.float32)  # the fourth is the hole
    with torch.no_grad():
        colours = torch.tensor(x[..., :3]).permute(0, 3, 1, 2)
        expected = reference.forward_intermediates(colours, indices=[1, 2, 3], intermediates_only=True)

    network = resnet.ResNet()
    params = resnet.convert_timm_weights(arrays, jax.eval_shape(network.init, jax.random.key(0), x)["params"])
    for dtype, tolerance in (np.float32, 1e-4), (np.float16, 1e-2):
        stored = jax.tree.map(lambda p, dtype=dtype: np.float32(np.asarray(p, dtype)), params)
        for ours, theirs in zip(jax.jit(network.apply)({"params": stored}, x), expected, strict=True):
            theirs = theirs.permute(0, 2, 3, 1).numpy()
            assert np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs)
