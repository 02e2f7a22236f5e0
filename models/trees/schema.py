"""The name of every feature column, in groups. A bundle lists the columns that its trees were fitted on."""

from collections.abc import Iterable
from itertools import product

from skyground.configs.settings import FeatureGroup
from skyground.models.classes import CLASS_NAMES

LAGS = (1, 3, 5)  # frames
SOBEL_SIZES = (3, 5, 7)
MOTION_GROUPS: tuple[FeatureGroup, ...] = ("flow", "flow_gradient", "displacement")


def _names(*parts: Iterable[object] | str) -> tuple[str, ...]:
    choices = [[part] if isinstance(part, str) else part for part in parts]
    return tuple("_".join(map(str, choice)) for choice in product(*choices))


_LAG_NAMES = _names("lag", LAGS)
_FILTERS = (*_names(("edge", "bar"), range(0, 180, 30)), "gaussian", "log_fine", "log_coarse")

GROUPS: dict[FeatureGroup, tuple[str, ...]] = {
    "lab": (*_names(("mean", "relative"), ("lightness", "a", "b")), "variance"),
    "colour": (
        *_names("mean", ("red", "green", "blue", "hue", "saturation", "value")),
        *_names("hue", range(5)),
        *_names("saturation", range(3)),
    ),
    "texture": _names(("response", "strongest"), _FILTERS),
    "surroundings": _names(
        ("around", "above", "below", "all_above", "all_below", "row"), ("lightness", "a", "b", "edges_x", "edges_y")
    ),
    "location": (*_names(("x", "y"), ("mean", "p10", "p90")), "area", "members", "extent_x", "extent_y", "fill"),
    "perspective": (
        *_names("below_horizon", ("mean", "p10", "p90")),
        "beside_vanishing_point",
        "bearing_from_vanishing_point",
        "line_density",
        *_names("line_orientation", range(12)),
        "line_entropy",
        *_names("lines", ("converging", "upright", "parallel")),
        *_names("crossings", ("near", "far"), range(8)),
    ),
    "flow": _names("flow", _LAG_NAMES, range(16)),
    "flow_gradient": _names("flow_gradient", _LAG_NAMES, _names("sobel", SOBEL_SIZES), ("dx", "dy"), range(16)),
    "displacement": _names(
        ["displacement"],
        _LAG_NAMES,
        (*_names("relative", ("x", "y")), *_names(("mean", "p10", "p90"), ("x", "y", "length"))),
    ),
    "encoder": (
        *_names(("encoder_pooled", "encoder_around"), CLASS_NAMES),
        *_names("encoder", ("confidence", "age_frames", "age_seconds", "mismatch", "lightness_change", "unseen")),
    ),
}


def columns(groups: Iterable[FeatureGroup]) -> tuple[str, ...]:
    return tuple(name for group in groups for name in GROUPS[group])


def positions(wanted: Iterable[FeatureGroup], groups: Iterable[FeatureGroup]) -> list[int]:
    """Where the columns of the `wanted` groups lie among those of `groups`."""
    position = {name: index for index, name in enumerate(columns(groups))}
    return [position[name] for name in columns(wanted)]
