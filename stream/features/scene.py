"""Everything known about one frame that features are drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass

from skyground.stream.flow import Flow
from skyground.stream.key_frames import CarriedView
from skyground.stream.picture import Picture


@dataclass(frozen=True, eq=False)
class Scene:
    picture: Picture
    flows: Mapping[int, Flow]  # by lag; one that the history does not reach is absent
    view: CarriedView | None  # None without an encoder
