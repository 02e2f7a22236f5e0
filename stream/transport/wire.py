"""Results and statuses as bytes, as docs/wire-format.md describes. It needs numpy and msgpack alone."""

import math
import zlib
from dataclasses import asdict
from itertools import count
from pathlib import PurePath
from typing import Any, get_args

import msgpack
import numpy as np
from numpy.typing import NDArray

from skyground.arrays import U8, U16
from skyground.errors import StreamError
from skyground.models.classes import CLASS_COUNT, CLASS_NAMES
from skyground.stream.geometry.local_map import SHAPE, Ego, LocalMap
from skyground.stream.geometry.scan import Scan
from skyground.stream.geometry.thing import Thing
from skyground.stream.result import Clock, Result
from skyground.stream.transport.status import STATES, Status

VERSION = 1

RESULT_PREFIX = b"result/"
STATUS_PREFIX = b"status/"
DELIMITER = b"\0"
# No message has this topic. Subscribing to it asks a lossless publisher to stay until the subscriber hangs up.
WAIT_FOR_ME = b"wait-for-me\0"

MAX_MESSAGE_BYTES = 8 << 20
MAX_MAP_CELLS = 1 << 22
MAX_SEGMENTS = 1 << 16
MAX_KINDS = 255
MAX_BEARINGS = 1 << 14
MAX_FRAME_SIDE = 1 << 15
MAX_FRAME_PIXELS = 1 << 27
MAX_ENTRIES = 256  # in one msgpack array or map, and of arrays and maps in one message

_LONGEST_RUN = 256

_RESULT_FIELDS = {
    **dict.fromkeys(("index", "stamp_ns", "width", "height", "received_ns", "published_ns", "drops"), int),
    **dict.fromkeys(("clock", "camera", "run_id", "model", "frame_id", "name", "fault"), str),
    "transform": tuple,
}
_RUN_FIELDS = {
    **dict.fromkeys(("map_width", "map_height", "runs"), int),
    **dict.fromkeys(("run_lengths", "run_named", "run_segments"), bytes),
}
_ARRAY_FIELDS = _RUN_FIELDS | {"segments": int, "segment_ids": bytes, "segment_weights": bytes}
# What the fields that were added within this version read as, when a message lacks them.
_DEFAULTS = {
    **{"name": "", "fault": "", "partial": False, "sequence": -1},
    **{"kind_names": CLASS_NAMES, "kind_classes": tuple(range(CLASS_COUNT))},
    **{"segment_kinds": b"", "segment_moving": b"", "segment_things": b""},
    **{"things": {}, "scan": {}, "ego": {}, "local_map": {}},
}
_OPTIONAL_FIELDS = {name: type(value) for name, value in _DEFAULTS.items() if name not in ("partial", "sequence")}
# An array for each of these, rather than a map for each thing, keeps a message within `MAX_ENTRIES`.
_THING_COLUMNS = {
    "id": (int,),
    "kind": (str,),
    **dict.fromkeys(("confidence", "moving"), (float,)),
    **dict.fromkeys(("left", "top", "right", "bottom"), (int,)),
    **dict.fromkeys(("ahead_m", "left_m"), (float, type(None))),
    "is_moving": (bool,),
}
# The float32 of each thing in `things.kinematics`, which are NaN for None.
_KINEMATICS = {"velocity": np.s_[0:2], "size": np.s_[2:4], "covariance": np.s_[4:7], "time_to_contact": np.s_[7:8]}
_KINEMATIC_COUNT = 8
_EGO_FIELDS = {"speed": float, "yaw_rate": float, "pose": tuple, "visual": bool}
_SCAN_FIELDS = {"count": int, "bearings": bytes, "ranges": bytes, "range_min": float, "range_max": float}
_STATUS_FIELDS = {name: type(value) for name, value in asdict(Status(camera="", state="ok")).items()}


def topic(prefix: bytes, camera: str) -> bytes:
    """What precedes a payload. The delimiter keeps a subscription to `front` from matching `front2`."""
    return prefix + camera.encode() + DELIMITER


def encode_result(result: Result, sequence: int | None = None) -> bytes:
    """The payload of a result message: one msgpack map that needs no other to decode.

    `sequence` is how many results of its camera and run were published before it.
    """
    steps = np.diff(result.segment_ids.astype("<i8"), prepend=0)
    zigzag = (steps << 1) ^ (steps >> 63)  # small steps of either sign leave the high bytes zero
    tables = {
        "segment_kinds": result.segment_kind_weights,
        "segment_moving": result.segment_moving_weights,
        "segment_things": result.segment_things,
    }
    return _pack(
        {
            **{name: kind(getattr(result, name)) for name, kind in _RESULT_FIELDS.items()},
            "transform": [float(value) for value in result.transform],
            "name": result.name.encode(errors="backslashreplace").decode(),  # names that are not UTF-8 stay distinct
            **({} if sequence is None else {"sequence": sequence}),
            **_encode_map(result.segment_map),
            "segments": len(steps),
            "segment_ids": _deflate_planes(zigzag),
            "segment_weights": _deflate_planes(result.segment_weights),
            "kind_names": result.kind_names,
            "kind_classes": [int(label) for label in result.kind_classes],
            **{name: _deflate_planes(rows) for name, rows in tables.items() if rows is not None},
            **({"things": _encode_things(result.things)} if result.things else {}),
            **({"scan": _encode_scan(result.scan)} if result.scan else {}),
            **({"ego": asdict(result.ego)} if result.ego else {}),
            **({"local_map": _encode_map(result.map.cells, wraps=True)} if result.map else {}),
        }
    )


def decode_result(payload: bytes) -> Result:
    """Raises StreamError on anything that is not a whole result, and checks each size before allocating it."""
    fields = _unpack(payload, _RESULT_FIELDS | _ARRAY_FIELDS | _OPTIONAL_FIELDS)
    _check_size("frame", fields["width"], fields["height"], MAX_FRAME_PIXELS)
    _check_size("segment map", fields["map_width"], fields["map_height"], MAX_MAP_CELLS)
    _require(0 < fields["segments"] <= MAX_SEGMENTS, f"the segment count is not between 1 and {MAX_SEGMENTS}")
    _require(fields["clock"] in get_args(Clock), "the clock is not a known one")
    stem = fields["name"]
    _require(PurePath(stem).name == stem != ".." and "\0" not in stem, "the name is not a plain file name")
    finite = [isinstance(value, float) and math.isfinite(value) for value in fields["transform"]]
    _require(finite == [True] * 6, "the transform is not six finite floats")
    zigzag = _inflate_planes(fields, "segment_ids", fields["segments"], 8).view("<u8")
    moving, owners = (
        _inflate_planes(fields, name, fields["segments"], 1).ravel() if fields[name] else None
        for name in ("segment_moving", "segment_things")
    )
    kinds = _decode_kinds(fields)
    things = _decode_things(fields) if fields["things"] else ()
    _require(owners is None or int(owners.max()) <= len(things), "a segment is part of a thing that is not there")
    return Result(
        **{name: fields[name] for name in _RESULT_FIELDS},
        segment_map=_decode_map(fields, fields["segments"]),
        segment_ids=((zigzag >> 1) ^ -(zigzag & 1)).view(np.int64).cumsum(),
        segment_weights=_inflate_planes(fields, "segment_weights", fields["segments"], CLASS_COUNT),
        **kinds,
        segment_moving_weights=moving,
        things=things,
        segment_things=owners,
        scan=_decode_scan(fields["scan"]) if fields["scan"] else None,
        ego=_decode_ego(fields["ego"]) if fields["ego"] else None,
        map=_decode_local_map(fields["local_map"], len(fields["kind_names"])) if fields["local_map"] else None,
    )


def decode_place(payload: bytes) -> tuple[str, int]:
    """A result's run and its sequence number, which is -1 if it has none."""
    fields = _unpack(payload, {"run_id": str, "sequence": int})
    return fields["run_id"], fields["sequence"]


def encode_status(status: Status) -> bytes:
    return _pack({name: _STATUS_FIELDS[name](value) for name, value in asdict(status).items()})


def decode_status(payload: bytes) -> Status:
    fields = _unpack(payload, _STATUS_FIELDS)
    _require(fields["state"] in STATES, "the state is not a known one")
    _require(all(isinstance(name, str) for name in fields["cameras"]), "a camera's name is not text")
    return Status(**fields)


def _encode_map(segment_map: U8 | U16, wraps: bool = False) -> dict[str, Any]:
    """Runs along rows. Most continue the segment above their middle cell, which takes one bit to say.

    If it `wraps`, a run may go on into the next row: the local map is mostly unknown at both ends of one.
    """
    (height, width), cells = segment_map.shape, segment_map.ravel()
    begins = np.append(True, cells[1:] != cells[:-1])
    begins[::width] |= not wraps
    starts = np.flatnonzero(begins)
    pieces = -(np.diff(starts, append=cells.size) // -_LONGEST_RUN)
    within = np.arange(pieces.sum()) - (pieces.cumsum() - pieces).repeat(pieces)  # each piece's place in its run
    starts = starts.repeat(pieces) + _LONGEST_RUN * within
    lengths = np.diff(starts, append=segment_map.size)
    above = starts + lengths // 2 - width
    segments = segment_map.take(starts)
    named = (above < 0) | (segment_map.take(above) != segments)
    return {
        "map_width": width,
        "map_height": height,
        "runs": len(starts),
        "run_lengths": _deflate_planes((lengths - 1).astype(np.uint8)),
        "run_named": _deflate_planes(np.packbits(named)),
        "run_segments": _deflate_planes(segments[named].astype("<u2")),
    }


def _decode_map(fields: dict[str, Any], count: int) -> U16:
    runs, width, height = fields["runs"], fields["map_width"], fields["map_height"]
    _require(0 < runs <= width * height, "the run count does not fit the segment map")
    lengths = _inflate_planes(fields, "run_lengths", runs, 1).ravel().astype(np.int32) + 1
    _require(lengths.sum() == width * height, "the runs do not fill the segment map")
    named = np.unpackbits(_inflate_planes(fields, "run_named", (runs + 7) // 8, 1), count=runs).astype(np.bool_)
    above = lengths.cumsum(dtype=np.int32) - lengths + lengths // 2 - width
    _require(named[above < 0].all(), "a run of the first row names no segment")
    segments = np.zeros(runs, np.uint16)
    segments[named] = _inflate_planes(fields, "run_segments", int(named.sum()), 2).view("<u2").ravel()
    _require(int(segments.max()) < count, "a run names a segment that is not there")

    order = np.arange(runs, dtype=np.int32)
    origin = np.where(named, order, order.repeat(lengths).take(above))
    for _ in range(height.bit_length()):  # each pass doubles the rows that a chain of runs has been followed up
        origin = origin.take(origin)
    return segments.take(origin).repeat(lengths).reshape(height, width)


def _decode_kinds(fields: dict[str, Any]) -> dict[str, Any]:
    names, classes = fields["kind_names"], fields["kind_classes"]
    texts = {name for name in names if type(name) is str and name}
    _require(0 < len(texts) == len(names) <= MAX_KINDS, f"kind_names is not 1 to {MAX_KINDS} different names")
    known = [type(label) is int and 0 <= label < CLASS_COUNT for label in classes]
    _require(known == [True] * len(names), "kind_classes does not give a class for each kind")
    rows = _inflate_planes(fields, "segment_kinds", fields["segments"], 2) if fields["segment_kinds"] else None
    if rows is None:
        _require(classes == _DEFAULTS["kind_classes"], "there are kinds, but no segment_kinds")
    else:
        _require(rows[:, 0].max() < len(names), "a segment has a kind that is not there")
    return {"kind_names": names, "kind_classes": classes, "segment_kind_weights": rows}


def _encode_things(things: tuple[Thing, ...]) -> dict[str, Any]:
    rows = [
        (int(thing.id), thing.kind, float(thing.confidence), float(thing.moving), *map(int, thing.box))
        + (tuple(map(float, thing.position)) if thing.position else (None, None))
        + (bool(thing.is_moving),)
        for thing in things
    ]
    kinematics = np.full((len(things), _KINEMATIC_COUNT), np.nan, "<f4")
    for row, thing in zip(kinematics, things, strict=True):
        for name, place in _KINEMATICS.items():
            row[place] = getattr(thing, name)
    return dict(zip(_THING_COLUMNS, zip(*rows, strict=True), strict=True)) | {"kinematics": kinematics.tobytes()}


def _decode_things(fields: dict[str, Any]) -> tuple[Thing, ...]:
    chances = _typed(fields["things"], {"moving": tuple}, "things.")["moving"]
    # A message from 0.2.0 has no `is_moving`, and its readers decided so.
    decided = {"is_moving": tuple(type(chance) is float and chance > 0.5 for chance in chances)}
    columns = _typed(decided | fields["things"], dict.fromkeys(_THING_COLUMNS, tuple), "things.")
    for name, column in columns.items():
        whole = len(column) == len(columns["id"]) and all(type(value) in _THING_COLUMNS[name] for value in column)
        _require(whole, f"things.{name} does not hold a value of its type for each thing")
    unknown = np.full((len(chances), _KINEMATIC_COUNT), np.nan, "<f4").tobytes()
    kinematics = fields["things"].get("kinematics", unknown)
    _require(type(kinematics) is bytes and len(kinematics) == len(unknown), "things.kinematics has the wrong size")
    things, rows = [], np.frombuffer(kinematics, "<f4").reshape(-1, _KINEMATIC_COUNT).tolist()
    for number, kind, confidence, moving, left, top, right, bottom, *position, moves, row in zip(
        *columns.values(), rows, strict=True
    ):
        _require(kind in fields["kind_names"], "a thing has a kind that is not there")
        _require(0 <= left < right <= MAX_FRAME_SIDE and 0 <= top < bottom <= MAX_FRAME_SIDE, "a box is empty or huge")
        _require(math.isfinite(confidence) and not math.isinf(moving), "a thing's probability is not a number")
        placed = all(metres is not None and math.isfinite(metres) for metres in position)
        _require(placed or position == [None, None], "a thing's position is not two finite floats")
        box = left, top, right, bottom
        known: dict[str, Any] = {
            name: tuple(row[at]) for name, at in _KINEMATICS.items() if math.isfinite(sum(row[at]))
        }
        known |= {"position": tuple(position) if placed else None, "time_to_contact": row[-1] if row[-1] > 0 else None}
        things.append(Thing(number, kind, confidence, moving, box, is_moving=moves, **known))
    return tuple(things)


def _decode_ego(table: dict[str, Any]) -> Ego:
    ego = Ego(**_typed(table, _EGO_FIELDS, "ego."))
    finite = [type(value) is float and math.isfinite(value) for value in (ego.speed, ego.yaw_rate, *ego.pose)]
    _require(finite == [True] * 5, "ego does not hold five finite floats")
    return ego


def _decode_local_map(table: dict[str, Any], kinds: int) -> LocalMap:
    fields = _typed(table, _RUN_FIELDS, "local_map.")
    _require((fields["map_height"], fields["map_width"]) == SHAPE, "the local map has the wrong size")
    local_map = LocalMap(_decode_map(fields, 256).astype(np.uint8))
    _require(((local_map.kinds < kinds) | (local_map.kinds == 255)).all(), "a cell has a kind that is not there")
    return local_map


def _encode_scan(scan: Scan) -> dict[str, Any]:
    return {
        "count": len(scan.bearings),
        "bearings": _deflate_planes(scan.bearings.astype("<f4")),
        "ranges": _deflate_planes(scan.ranges.astype("<f4")),
        "range_min": float(scan.range_min),
        "range_max": float(scan.range_max),
    }


def _decode_scan(table: dict[str, Any]) -> Scan:
    scan = _typed(table, _SCAN_FIELDS, "scan.")
    _require(0 < scan["count"] <= MAX_BEARINGS, f"the scan's count is not between 1 and {MAX_BEARINGS}")
    bearings, ranges = (
        _inflate_planes(scan, name, scan["count"], 4).view("<f4")[:, 0] for name in ("bearings", "ranges")
    )
    _require(np.isfinite(bearings).all() and (bearings[1:] > bearings[:-1]).all(), "the scan's bearings do not rise")
    near, far = scan["range_min"], scan["range_max"]
    _require(0 <= near <= far and math.isfinite(near), "the scan's range_min is not between 0 and its range_max")
    return Scan(bearings, ranges, near, far)


def _deflate_planes(rows: NDArray[Any]) -> bytes:
    """Every row's first byte, then every second, and so on. Searching these for long matches gains nothing."""
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    blocks = [
        compressor.compress(plane.tobytes()) + compressor.flush(zlib.Z_BLOCK)  # a code table for each plane
        for plane in np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1).T
    ]
    return b"".join(blocks) + compressor.flush()


def _inflate_planes(fields: dict[str, Any], name: str, rows: int, planes: int) -> U8:
    size = rows * planes
    decompressor = zlib.decompressobj()
    try:
        data = decompressor.decompress(fields[name], size + 1)
    except zlib.error:
        raise StreamError(f"malformed message: {name} is damaged") from None
    _require(len(data) == size and decompressor.eof, f"{name} does not hold {size} bytes")
    return np.frombuffer(data, np.uint8).reshape(planes, rows).T.copy()


def _pack(fields: dict[str, Any]) -> bytes:
    # File names that are not UTF-8 can reach a status's reason.
    payload: bytes = msgpack.packb({"version": VERSION, **fields}, unicode_errors="replace")
    return payload


def _unpack(payload: bytes, types: dict[str, type]) -> dict[str, Any]:
    """The named fields, each of its type. Others are passed over, so that fields can be added within a version."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise StreamError(f"a message of {len(payload)} bytes is over the limit of {MAX_MESSAGE_BYTES}")
    containers = count()

    def counted(container: object) -> object:
        # An empty map is one byte on the wire and 64 in memory.
        _require(next(containers) < MAX_ENTRIES, "it holds too many arrays and maps")
        return container

    limits = {"max_array_len": MAX_ENTRIES, "max_map_len": MAX_ENTRIES, "list_hook": counted, "object_hook": counted}
    try:
        fields = msgpack.unpackb(payload, use_list=False, **limits)
    except (ValueError, msgpack.UnpackException):
        raise StreamError("malformed message: it is not valid msgpack") from None
    _require(isinstance(fields, dict) and type(fields.get("version")) is int, "it has no version")
    if fields["version"] != VERSION:
        raise StreamError(
            f"the message has wire version {fields['version']} and this Skyground reads version {VERSION}; upgrade it"
        )
    return _typed(_DEFAULTS | fields, types)


def _typed(fields: dict[str, Any], types: dict[str, type], within: str = "") -> dict[str, Any]:
    for name, kind in types.items():
        _require(type(fields.get(name)) is kind, f"{within}{name} is missing or of the wrong type")
    return {name: fields[name] for name in types}


def _check_size(what: str, width: int, height: int, most_pixels: int) -> None:
    fits = 0 < width <= MAX_FRAME_SIDE and 0 < height <= MAX_FRAME_SIDE and width * height <= most_pixels
    _require(fits, f"a {what} of {width}x{height} is empty or over the limit")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise StreamError(f"malformed message: {problem}")
