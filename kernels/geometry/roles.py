"""What each segment is to a ray, and to the map."""

import numpy as np

from skyground.arrays import F32, U8, Bool
from skyground.kernels.geometry.cells import BLOCKED_GROUND, OBSTACLE
from skyground.kernels.geometry.ranging import BLOCKED, BODY, CLEAR, THING, UNKNOWN
from skyground.kernels.jit import kernel

_BLOCKING_SHARE = 0.3  # ground blocks once this much of it may be a kind that does


@kernel
def assign_roles(weights: U8, kinds: U8, by_kind: F32, unseen: Bool, passable: Bool, ground: Bool, thing: Bool) -> U8:
    """2xN: each segment's role, and the value of a cell under it.

    weights, kinds:  each segment's weights of the classes, and its likeliest kind
    by_kind, unseen: its posteriors of the kinds, and whether the encoder is yet to see it; the vehicle's body, which
                     comes last, has neither
    The last three say what each kind is.
    """
    found = np.full((2, len(weights)), OBSTACLE, np.uint8)
    found[0] = BODY
    for segment in range(len(unseen)):
        kind, total, any_ground, blocking = kinds[segment], weights[segment].sum(), 0.0, 0.0
        for each, share in enumerate(by_kind[segment]):
            any_ground, blocking = any_ground + share * ground[each], blocking + share * (ground[each] > passable[each])
        doubted = ground[kind] and blocking > _BLOCKING_SHARE * any_ground
        clear = passable[kind] and 2 * weights[segment].max() > total and not doubted
        # In reverse, new ground comes in over the lower edge. Rays then start beyond it, as they do beyond the body.
        if not (ground[kind] and unseen[segment]):
            found[0, segment] = UNKNOWN if not total else CLEAR if clear else THING if thing[kind] else BLOCKED
        if found[0, segment] == CLEAR or ground[kind]:
            found[1, segment] = kind + BLOCKED_GROUND * (found[0, segment] != CLEAR)
    return found
