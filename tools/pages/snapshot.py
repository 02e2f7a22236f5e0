"""A labelled frame in the form that static/snapshot.js reads."""

import base64
import math
import zlib
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from skyground.arrays import U8
from skyground.models.kinds import kind_palette
from skyground.stream.result import Result

LONGEST_SIDE = 1280
_FARTHEST = 1000.0  # metres; well off the map


def shown_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def pack(values: NDArray[Any], dtype: str) -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(values, dtype).data, 1)).decode()


def describe_kinds(names: Sequence[str], classes: Sequence[int]) -> list[dict[str, Any]]:
    """By kind id: the name, the class as `label`, and the RGB colour."""
    colours = kind_palette(names).tolist()
    return [{"name": name, "label": int(classes[kind]), "colour": colours[kind]} for kind, name in enumerate(names)]


def encode_snapshot(result: Result, bgr: U8 | None) -> dict[str, Any]:
    picture = None
    if bgr is not None:
        small = cv2.resize(bgr, shown_size(result.width, result.height))
        picture = base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].data).decode()
    return {
        "index": result.index,
        "width": result.width,
        "height": result.height,
        "picture": picture,
        "rows": result.segment_map.shape[0],
        "columns": result.segment_map.shape[1],
        "segments": pack(result.segment_map, "<u2"),
        "ids": pack(result.segment_ids, "<i8"),
        "weights": pack(result.segment_weights, "u1"),
        "kinds": describe_kinds(result.kind_names, result.kind_classes),
        "segmentKinds": pack(result.segment_kinds, "u1"),
        "confidence": pack(result.segment_kind_confidence, "<f4"),
        "levels": [
            {"height": height, "regions": pack(regions, "<i4")} for height, regions in sorted(result.regions.items())
        ],
    }


def encode_scene(result: Result) -> dict[str, Any]:
    """What moves, the things and the scan, as static/scene.js reads them. JSON has no NaN and no infinity."""
    scan = result.scan
    return {
        "moving": pack(result.segment_moving, "<f4"),
        "things": [
            {
                "id": int(thing.id),
                "kind": thing.kind,
                "moves": thing.is_moving,
                "box": [int(side) for side in thing.box],
                "position": np.array(thing.position).tolist() if math.isfinite(sum(thing.position or ())) else None,
            }
            for thing in result.things
        ],
        "scan": scan
        and {
            "bearings": pack(scan.bearings, "<f4"),
            "ranges": pack(scan.ranges, "<f4"),
            "near": min(float(scan.range_min), _FARTHEST),
            "far": min(float(scan.range_max), _FARTHEST),
        },
    }
