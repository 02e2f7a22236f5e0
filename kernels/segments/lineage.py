"""What this frame's segments take over from the last frame's: an id, and a history of posteriors.

An overlap says that `areas[k]` pixels of new segment `new[k]` were carried from old segment `old[k]`.
"""

import numpy as np

from skyground.arrays import F32, I32, I64, Bool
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
def hand_on_ids(ancestors: I32, old_ids: I64, next_id: int) -> tuple[I64, int]:
    """Each segment's id, which is a new one where it has no ancestor, and the next id that is free."""
    ids = np.empty(len(ancestors), np.int64)
    for segment, ancestor in enumerate(ancestors):
        ids[segment] = old_ids[ancestor] if ancestor >= 0 else next_id
        next_id += ancestor < 0
    return ids, next_id


@kernel
def least_so_far(ancestors: I32, rebuilt: Bool, old_least: F32, values: F32) -> F32:
    """The least value that each segment has had since it was born or last rebuilt."""
    least = values.copy()
    for segment, ancestor in enumerate(ancestors):
        if ancestor >= 0 and not rebuilt[segment]:
            least[segment] = min(values[segment], old_least[ancestor])
    return least


@kernel
def advance_history(history: F32, new: I32, old: I32, areas: F32, posteriors: F32) -> F32:
    """The new segments' history (segments x frames x classes, newest first), with `posteriors` at its head.

    The rest is the old segments' history, mixed by overlap. Frames not yet seen are all zero.
    """
    count, classes = posteriors.shape
    length = history.shape[1] * classes
    totals = np.zeros(count, np.float32)
    for overlap in range(len(new)):
        totals[new[overlap]] += areas[overlap]
    advanced = np.zeros((count, length), np.float32)
    earlier = history.reshape(len(history), length)
    for overlap in range(len(new)):
        heir, source = advanced[new[overlap], classes:], earlier[old[overlap]]
        share = areas[overlap] / totals[new[overlap]]
        for column in range(length - classes):
            heir[column] += share * source[column]
    for segment in range(count):
        for label in range(classes):
            advanced[segment, label] = posteriors[segment, label]
    return advanced.reshape(count, history.shape[1], classes)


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
        heir, source, share = mixed[new[overlap]], values[old[overlap]], areas[overlap] / totals[new[overlap]]
        for column in range(len(heir)):
            heir[column] += share * source[column]
    return mixed
