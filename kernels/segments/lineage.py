"""What this frame's segments take over from the last frame's: an id, and a history of posteriors.

An overlap says that `areas[k]` pixels of new segment `new[k]` were carried from old segment `old[k]`.
"""

import numpy as np

from skyground.arrays import F32, I32
from skyground.kernels.jit import kernel


@kernel
def sum_overlaps(new: I32, old: I32, areas: F32, new_count: int) -> tuple[I32, I32, F32]:
    """The same overlaps with each pair listed once, in order of first appearance."""
    new, old, areas = new.copy(), old.copy(), areas.copy()
    latest = np.full(new_count, -1, np.int32)  # heads of linked lists: the pairs kept for each new segment
    earlier = np.empty(len(new), np.int32)
    total = 0
    for overlap in range(len(new)):
        known = latest[new[overlap]]
        while known >= 0 and old[known] != old[overlap]:
            known = earlier[known]
        if known >= 0:
            areas[known] += areas[overlap]
        else:
            new[total], old[total], areas[total] = new[overlap], old[overlap], areas[overlap]
            earlier[total], latest[new[total]] = latest[new[total]], total
            total += 1
    return new[:total], old[:total], areas[:total]


@kernel
def find_ancestors(new: I32, old: I32, areas: F32, new_count: int, old_count: int) -> I32:
    """For each new segment, the old one that it continues, or -1. Each pair must be listed once.

    An old segment lives on in its largest part; where several live on in one, the largest part wins.
    """
    largest = np.full(old_count, -1, np.int32)
    for overlap in range(len(new)):
        if largest[old[overlap]] < 0 or areas[overlap] > areas[largest[old[overlap]]]:
            largest[old[overlap]] = overlap
    ancestors = np.full(new_count, -1, np.int32)
    claimed = np.zeros(new_count, np.float32)
    for part in largest:
        if part >= 0 and areas[part] > claimed[new[part]]:
            ancestors[new[part]], claimed[new[part]] = old[part], areas[part]
    return ancestors


@kernel
def running_means(history: F32, recent: int, thresholds: F32) -> F32:
    """Each segment's mean posteriors. First it erases, in place, history that the `recent` frames contradict.

    They do so when their likeliest class is not the window's, and its mean exceeds that class's threshold.
    """
    count, frames, classes = history.shape
    means = np.empty((count, classes), np.float32)
    lately = np.empty(classes, np.float32)
    for segment in range(count):
        challenger = holder = 0
        total = recent_total = np.float32(0)
        for label in range(classes):
            running = np.float32(0)
            for frame in range(frames):
                running += history[segment, frame, label]
                if frame < recent:
                    lately[label] = running
            means[segment, label] = running
            total += running
            recent_total += lately[label]
            challenger = label if lately[label] > lately[challenger] else challenger
            holder = label if running > means[segment, holder] else holder
        contradicted = challenger != holder and lately[challenger] > thresholds[challenger] * recent_total
        for label in range(classes):
            means[segment, label] = lately[label] / recent_total if contradicted else means[segment, label] / total
        if contradicted:
            history[segment, recent:] = 0
    return means


@kernel
def inherit(values: F32, new: I32, old: I32, areas: F32, count: int) -> F32:
    """For each of `count` new segments, the old segments' `values` (NxD) mixed by overlap."""
    mixed, totals = np.zeros((count, values.shape[1]), np.float32), np.zeros(count, np.float32)
    for overlap in range(len(new)):
        totals[new[overlap]] += areas[overlap]
    for overlap in range(len(new)):
        row, source, share = mixed[new[overlap]], values[old[overlap]], areas[overlap] / totals[new[overlap]]
        for column in range(len(row)):
            row[column] += share * source[column]
    return mixed
