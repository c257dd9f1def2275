"""The eight classes, and their colours."""

import numpy as np

NAMES = ("wall", "roof", "door", "window", "railing", "vegetation", "sky", "other")
WALL, ROOF, DOOR, WINDOW, RAILING, VEGETATION, SKY, OTHER = range(len(NAMES))
COUNT = len(NAMES)
BUILDING = (WALL, ROOF, DOOR, WINDOW, RAILING)
UNLABELLED = 255

# The second label plane refines OTHER. NO_OBJECT is any other class, or a part of OTHER such as the road.
OBJECT_NAMES = ("none", "vehicle", "person", "pole", "lawn")
NO_OBJECT, VEHICLE, PERSON, POLE, LAWN = range(len(OBJECT_NAMES))
OBJECT_COUNT = len(OBJECT_NAMES)

# Indexed by class id; unlabelled pixels are black.
PALETTE = np.zeros((256, 3), np.uint8)
PALETTE[:COUNT] = [
    (200, 170, 120),
    (150, 60, 50),
    (240, 130, 30),
    (40, 90, 220),
    (160, 70, 200),
    (40, 160, 60),
    (150, 220, 250),
    (110, 110, 110),
]
