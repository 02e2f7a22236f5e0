"""What a byte of the map means. It needs no numba, since subscribers read maps too.

Below BLOCKED_GROUND it is the kind of free ground, and from there to OBSTACLE the kind of ground that blocks.
"""

BLOCKED_GROUND, OBSTACLE, UNSEEN = 64, 128, 255
LOST = 254  # unknown too, but blocked when it was last seen
