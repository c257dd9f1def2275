"""Real trees from street photos, pasted in front of façades: the case that no labelled set shows."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.ndimage import map_coordinates

from threegan_jax import classes
from threegan_jax.ops.filters import blur

# Some cut-outs hold a shadow, or the façade itself, so that a pasted outline alone does not predict a tree.
SHADOW_PROBABILITY, DISTRACTOR_PROBABILITY = 0.08, 0.08
AUTUMN_PROBABILITY = 0.15
MIN_CROWN_DENSITY = 0.22  # a crown that covers this fraction of the wall nearby is labelled as a whole


def paste_tree(
    key: Array, image: Array, labels: Array, donor_image: Array, donor_labels: Array
) -> tuple[Array, Array]:
    """Pastes the donor's vegetation in front of one example.

    Args:
        key: a random key.
        image: (H, W, 3) in [0, 1].
        labels: (H, W) class ids.
        donor_image: (H, W, 3), another photo.
        donor_labels: (H, W), its class ids.

    Returns:
        The composited image and its labels.
    """
    warp_key, alpha_key, colour_key, kind_key = jax.random.split(key, 4)
    tree, outline = _warp_donor(warp_key, donor_image, donor_labels == classes.VEGETATION)
    alpha = _compute_alpha(alpha_key, tree, outline)
    covered = (blur(alpha, 3) > MIN_CROWN_DENSITY) | (alpha > 0.6)

    kind = jax.random.uniform(kind_key)
    shadow, is_distractor = kind < SHADOW_PROBABILITY, kind > 1 - DISTRACTOR_PROBABILITY
    front = jnp.where(
        shadow,
        0.55 * image,
        jnp.where(is_distractor, image[:, ::-1], _jitter_foliage_color(colour_key, tree, alpha)),
    )
    front_labels = jnp.where(shadow, labels, jnp.where(is_distractor, labels[:, ::-1], classes.VEGETATION))
    pasted = image + alpha[..., None] * (front - image)
    return pasted, jnp.where(covered, front_labels, labels).astype(labels.dtype)


def _warp_donor(key: Array, donor: Array, vegetation: Array) -> tuple[Array, Array]:
    """Returns the donor and its outline, scaled about a foliage pixel that moves to a random position."""
    anchor_key, target_key, shape_key = jax.random.split(key, 3)
    size = jnp.array(vegetation.shape)
    # High foliage is likelier to be a tree than a lawn.
    weights = vegetation * jnp.linspace(1, 0.2, len(vegetation))[:, None] ** 2 + 1e-9
    index = jax.random.categorical(anchor_key, jnp.log(weights).ravel())
    anchor = jnp.stack(jnp.unravel_index(index, vegetation.shape))
    target = size * jax.random.uniform(target_key, (2,), minval=jnp.array([0.25, 0.0]))
    zoom, stretch, shear, flip = jax.random.uniform(shape_key, (4,), minval=-1)
    scale = 1.15 * 1.7**zoom
    rows, columns = jnp.indices(vegetation.shape) - target[:, None, None]
    columns = jnp.where(flip > 0, columns, -columns) + 0.25 * shear * rows
    # Rectifying a photo taken from the street stretches what stands in front of the wall upwards.
    source = [anchor[0] + rows / (scale * 1.25 ** (stretch + 0.5)), anchor[1] + columns / scale]
    # Mirroring continues a tree that the donor's border cuts, so no straight edge shows.
    planes = jnp.concatenate([donor, vegetation[..., None]], -1)
    planes = jax.vmap(lambda x: map_coordinates(x, source, 1, "mirror"), -1, -1)(planes)
    return planes[..., :3], planes[..., 3]


def _compute_alpha(key: Array, tree: Array, outline: Array) -> Array:
    """Returns (H, W) opacity. Outlines are coarse polygons, so the colours locate leaves and twigs."""
    clump_key, leaf_key, amount_key = jax.random.split(key, 3)
    openness, gaps = jax.random.uniform(amount_key, (2,))
    # What shows through a crown is sky or wall: brighter and bluer than leaves and bark.
    paleness = tree[..., 2] - 0.5 * (tree[..., 1] - tree[..., 2])
    sky = jax.nn.sigmoid(20 * (paleness - 0.7))
    # Unsharp masking: a twig is darker than its surroundings, if not than the whole crown.
    paleness += paleness - blur(paleness, 2)
    mean = jnp.average(paleness, weights=outline + 1e-6)
    deviation = jnp.sqrt(jnp.average(jnp.square(paleness - mean), weights=outline + 1e-6)) + 0.02
    paleness = (paleness - mean) / deviation
    color_alpha = (1 - sky) * jax.nn.sigmoid(5 * (1.9 - 2.1 * openness - paleness))

    clumps, leaves = (
        _sample_smooth_noise(k, outline.shape, sigma) for k, sigma in ((clump_key, 5), (leaf_key, 1))
    )
    depth = blur(outline, 4) / blur(jnp.ones_like(outline), 4)
    inside = jax.nn.sigmoid(20 * (depth - 0.6 + 0.1 * clumps + 0.1 * leaves - 0.15 * jnp.tanh(paleness)))
    gap_alpha = jax.nn.sigmoid(4 * (3.5 - 2.7 * gaps + 0.7 * clumps + 0.7 * leaves - 0.5 * paleness))
    return color_alpha * inside * gap_alpha * jnp.clip(4 * depth, 0, 1)


def _sample_smooth_noise(key: Array, shape: tuple[int, ...], sigma: float) -> Array:
    noise = blur(jax.random.normal(key, shape), sigma)
    return noise / noise.std()


def _jitter_foliage_color(key: Array, tree: Array, alpha: Array) -> Array:
    """Varies illumination and season, from sunlit green leaves to brown and nearly grey ones."""
    brightness_draw, saturation, tint_strength, season, haze = jax.random.uniform(key, (5,))
    grey = tree.mean(-1, keepdims=True)
    tree = grey + (tree - grey) * (0.5 + 1.1 * saturation)
    tint = jnp.where(season < AUTUMN_PROBABILITY, jnp.array([0.45, 0.0, -0.4]), jnp.array([0.05, 0.2, -0.35]))
    brightness = jnp.average(grey[..., 0], weights=alpha + 1e-6) + 0.01
    tree *= jnp.exp(tint * tint_strength**2) * jnp.minimum((0.13 + 0.33 * brightness_draw) / brightness, 2.5)
    return jnp.clip(tree + 0.12 * haze**3, 0, 1)
