"""Skyground labels outdoor video as it arrives: sky, ground and vertical, with posteriors."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from skyground.errors import SkygroundError

if TYPE_CHECKING:
    from skyground.stream.pipeline.labeler import Labeler
    from skyground.stream.recording import Recording
    from skyground.stream.result import Result
    from skyground.stream.transport.subscriber import Subscriber
    from skyground.tools.calibration.calibrating import calibrate
    from skyground.tools.finding.finding import find
    from skyground.tools.propagation.propagating import propagate
    from skyground.tools.training.adaptation import adapt
    from skyground.tools.training.importing import import_model

__all__ = [
    "Labeler",
    "Recording",
    "Result",
    "SkygroundError",
    "Subscriber",
    "adapt",
    "calibrate",
    "find",
    "import_model",
    "propagate",
]

# onnxruntime otherwise stores a device id and reports to its makers. It reads this when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Loaded on first use, so that a subscriber never pays for OpenCV, numba, onnxruntime or treelite.
_HOMES = {
    "Labeler": "skyground.stream.pipeline.labeler",
    "Recording": "skyground.stream.recording",
    "Result": "skyground.stream.result",
    "Subscriber": "skyground.stream.transport.subscriber",
    "propagate": "skyground.tools.propagation.propagating",
    "calibrate": "skyground.tools.calibration.calibrating",
    "find": "skyground.tools.finding.finding",
    "adapt": "skyground.tools.training.adaptation",
    "import_model": "skyground.tools.training.importing",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'skyground' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
