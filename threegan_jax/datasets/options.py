"""The fields of a stage's `data` config."""

from dataclasses import dataclass

from threegan_jax.errors import InputError

# Each has a field `<name>_weight`. Training samples a set only if its weight is positive.
WEIGHTED_SETS = ("tmbud", "swiss", "camvid", "kitti", "styles", "monumai", "shopfronts", "mit", "urban100")

_FRACTIONS = ("whole_share", "min_building", "procedural_share", "paste_trees", "hole_share", "drawn_share")
_NON_NEGATIVE = ("stretch", "contrast", "brightness", "saturation", "tint", "street_weight")


@dataclass(frozen=True)
class Options:
    size: int = 256

    whole_share: float = 0.4  # probability that a crop spans the photo's short side
    min_crop: float = 0.55  # the smallest crop, as a fraction of the short side
    enlarge: float = 1.0  # the largest upscaling of a crop, unless the whole photo is smaller
    stretch: float = 0.12  # this and the next four bound the logarithm of a random factor
    contrast: float = 0.15
    brightness: float = 0.15
    saturation: float = 0.2
    tint: float = 0.04
    mirror: bool = True

    # Sampling weights of whole sets. The façades (CMP, ECP, eTRIMS and the user's own) together weigh 1.
    street_weight: float = 0.1  # LabelMeFacade
    tmbud_weight: float = 0.0
    swiss_weight: float = 0.0
    camvid_weight: float = 0.0
    kitti_weight: float = 0.0
    styles_weight: float = 0.0
    monumai_weight: float = 0.0
    shopfronts_weight: float = 0.0
    mit_weight: float = 0.0
    urban100_weight: float = 0.0
    min_building: float = 0.45  # the fraction of building that a photo of those sets needs
    model_labelled: bool = True  # whether their model-labelled photos are used
    procedural_share: float = 0.0

    objects: bool = False  # whether batches include the object plane
    paste_trees: float = 0.0  # probability that another photo's trees are pasted in front
    hole_share: float = 1.0  # probability that an example has a hole
    drawn_share: float = 0.15  # fraction of the holes that are boxes and strokes, not trees

    def __post_init__(self) -> None:
        limits: dict[str, tuple[float, float]] = {
            "size": (32, 512),
            "min_crop": (0.05, 1),
            "enlarge": (1, 16),
            **dict.fromkeys(_FRACTIONS, (0, 1)),
            **dict.fromkeys((*_NON_NEGATIVE, *(f"{x}_weight" for x in WEIGHTED_SETS)), (0, float("inf"))),
        }
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"data.{name} must lie between {low} and {high}, got {getattr(self, name)}")

    def get_set_weight(self, set_name: str) -> float:
        """Returns the sampling weight of one of `WEIGHTED_SETS`."""
        return getattr(self, f"{set_name}_weight")
