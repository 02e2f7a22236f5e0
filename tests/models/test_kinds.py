from itertools import combinations

import cv2
import numpy as np

from skyground.models.kinds import SHIPPED_KINDS, kind_palette


def test_a_users_kinds_get_colours_unlike_any_other():
    names = [*SHIPPED_KINDS, *"abcdefgh"]
    lab = cv2.cvtColor(kind_palette(names)[None, : len(names) + 1].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    pairs = (pair for pair in combinations(range(len(lab)), 2) if pair[1] >= len(SHIPPED_KINDS))
    assert min(np.linalg.norm(lab[one] - lab[other]) for one, other in pairs) > 20
