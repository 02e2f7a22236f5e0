"""A labelled frame in the form that static/snapshot.js reads."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from skyground.models.kinds import kind_palette
from skyground.stream.frame import Frame
from skyground.stream.geometry.obstacles import nearest_in_words
from skyground.stream.result import Result
from skyground.stream.sinks import top_down
from skyground.stream.sinks.drawing import caption, nearest_first
from skyground.stream.transport.health import blindness

LONGEST_SIDE = 1280
_MAP_SIZE = (400, 320)
_MAP_KEY = {
    "clear": top_down.FREE,
    "obstacle": top_down.OBSTACLE,
    "not seen": top_down.UNSEEN,
    "thing": top_down.STANDING,
    "moving thing": top_down.MOVING,
}


def shown_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def pack(values: NDArray[Any], dtype: str) -> str:
    return base64.b64encode(zlib.compress(np.ascontiguousarray(values, dtype).data, 1)).decode()


def describe_kinds(names: Sequence[str], classes: Sequence[int]) -> list[dict[str, Any]]:
    """By kind id: the name, the class as `label`, and the RGB colour."""
    colours = kind_palette(names).tolist()
    return [{"name": name, "label": int(classes[kind]), "colour": colours[kind]} for kind, name in enumerate(names)]


def encode_snapshot(result: Result, frame: Frame | None) -> dict[str, Any]:
    levels: list[tuple[object, Any]] = [("base", np.arange(len(result.segment_ids))), *sorted(result.regions.items())]
    return {
        "index": result.index,
        "width": result.width,
        "height": result.height,
        "pixelAspect": float(frame.pixel_aspect) if frame else 1,
        "picture": frame and _encoded(".jpg", cv2.resize(frame.bgr, shown_size(result.width, result.height))),
        "rows": result.segment_map.shape[0],
        "columns": result.segment_map.shape[1],
        "segments": pack(result.segment_map, "<u2"),
        "ids": result.segment_ids.tolist(),
        "weights": result.segment_weights.tolist(),
        "kinds": describe_kinds(result.kind_names, result.kind_classes),
        "segmentKinds": result.segment_kinds.tolist(),
        "confidence": _percent(result.segment_kind_confidence),
        "levels": [{"name": str(name), "regions": regions.tolist()} for name, regions in levels],
    }


def encode_scene(result: Result) -> dict[str, Any]:
    """What moves, the things from the nearest on, and the map from above, as static/scene.js reads them."""
    return {
        "moving": _percent(result.segment_moving),
        "things": [
            {"words": caption(thing), "colour": top_down.thing_colour(thing)[::-1], "box": list(map(int, thing.box))}
            for thing in nearest_first(result.things)
        ],
        "map": result.scan and _encoded(".png", top_down.draw_top_down(result, _MAP_SIZE)),
        "mapKey": [{"name": name, "colour": colour[::-1]} for name, colour in _MAP_KEY.items()],
        "nearest": nearest_in_words(result),
        "warning": blindness(result),
    }


def _percent(shares: NDArray[Any]) -> list[int]:
    """With -1 for NaN, which JSON lacks."""
    return list(np.nan_to_num(np.rint(100 * shares), nan=-1).astype(int).tolist())


def _encoded(suffix: str, bgr: NDArray[Any]) -> str:
    quality = [cv2.IMWRITE_JPEG_QUALITY, 85] if suffix == ".jpg" else []
    return base64.b64encode(cv2.imencode(suffix, bgr, quality)[1].data).decode()
