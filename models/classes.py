"""The geometric classes."""

import numpy as np

SKY, GROUND, SOLID, POROUS, OBJECT = range(5)
VERTICAL = 5  # in true labels only: vertical, of unknown kind
UNKNOWN = 255

CLASS_NAMES = ("sky", "ground", "solid", "porous", "object")
MAIN_NAMES = ("sky", "ground", "vertical")
CLASS_COUNT = len(CLASS_NAMES)

# RGB by class id, chosen to stay apart for colour-blind viewers. Every other id is black.
PALETTE = np.zeros((256, 3), np.uint8)
PALETTE[:CLASS_COUNT] = [(86, 180, 233), (230, 159, 0), (120, 94, 240), (0, 158, 115), (220, 38, 80)]
