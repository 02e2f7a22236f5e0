import numpy as np
import pytest

from skyground.models.classes import GROUND, OBJECT, POROUS, SKY, SOLID

COLOURS = np.array([(250, 200, 150), (90, 90, 90), (60, 80, 200), (40, 160, 40), (200, 30, 200)], np.uint8)


@pytest.fixture
def street():
    """A picture whose colours give away its labels."""
    labels = np.full((120, 160), SKY, np.uint8)
    labels[30:, :70], labels[40:, 110:] = SOLID, POROUS
    labels[70:] = GROUND
    labels[50:85, 65:95] = OBJECT
    return COLOURS[labels], labels


@pytest.fixture
def labels_by_colour():
    return lambda bgr: np.abs(bgr[:, :, None].astype(int) - COLOURS).sum(3).argmin(2)
