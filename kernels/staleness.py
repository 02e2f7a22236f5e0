"""How far a picture has moved on from the key frame that was warped onto it, and what can stand in where it has."""

import numpy as np

from skyground.arrays import F32, U8
from skyground.kernels.jit import kernel


@kernel
def compare_with_key(lab: U8, key_lab: U8, source: F32) -> F32:
    """HxWx4: the Lab distance, the change in lightness, 1 where `source` lies outside the key frame, and 1.

    The mean change in lightness is taken out first, since it is the camera's exposure and not the scene.
    """
    height, width = lab.shape[:2]
    total = np.int64(0)
    for y in range(height):
        for x in range(width):
            total += np.int64(lab[y, x, 0]) - np.int64(key_lab[y, x, 0])
    exposure = np.float32(total / (height * width))
    signs = np.empty((height, width, 4), np.float32)
    for y in range(height):
        for x in range(width):
            lightness = np.float32(lab[y, x, 0]) - np.float32(key_lab[y, x, 0]) - exposure
            a = np.float32(lab[y, x, 1]) - np.float32(key_lab[y, x, 1])
            b = np.float32(lab[y, x, 2]) - np.float32(key_lab[y, x, 2])
            signs[y, x, 0] = np.sqrt(lightness * lightness + np.float32(4) * (a * a + b * b))
            signs[y, x, 1] = lightness
            column, row = source[y, x, 0], source[y, x, 1]
            signs[y, x, 2] = (column < -1) | (column > width) | (row < -1) | (row > height)
            signs[y, x, 3] = 1
    return signs


@kernel
def vote_by_likeness(traits: F32, voices: F32, posteriors: F32) -> F32:
    """5xN: for each segment, the other segments' `posteriors` (5xN), weighted by `voices` and by likeness.

    Likeness is 1 / (1 + d^2)^2, for the distance d between two columns of `traits` (DxN).
    """
    count = len(voices)
    votes, totals = np.zeros(posteriors.shape, np.float32), np.full(count, 1e-12, np.float32)
    weights = np.empty(count, np.float32)
    for voter in range(count):
        for segment in range(count):
            weights[segment] = 1
        for trait in range(len(traits)):
            own = traits[trait, voter]
            for segment in range(count):
                weights[segment] += (traits[trait, segment] - own) ** 2
        voice = voices[voter]
        for segment in range(count):
            weights[segment] = voice / weights[segment] ** 2
        weights[voter] = 0
        for segment in range(count):
            totals[segment] += weights[segment]
        for label in range(len(posteriors)):
            share = posteriors[label, voter]
            for segment in range(count):
                votes[label, segment] += share * weights[segment]
    for label in range(len(posteriors)):
        for segment in range(count):
            votes[label, segment] /= totals[segment]
    return votes
