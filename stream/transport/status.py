"""What a publisher says about a camera, whether or not results are flowing."""

from dataclasses import dataclass
from typing import Literal, get_args

State = Literal["starting", "ok", "degraded", "stale", "ended", "failed"]
STATES: tuple[State, ...] = get_args(State)

DEFAULT_CAMERA = "camera"
HEARTBEAT_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class Status:
    camera: str
    state: State
    reason: str = ""  # for people: why the state is not "ok", why it is partial, or which output has failed
    partial: bool = False  # whether frames of a recorded source were lost; known at its end
    run_id: str = ""
    cameras: tuple[str, ...] = ()  # every camera of this run
    published_ns: int = 0  # Unix time
    frames: int = 0  # results since the run began
    drops: int = 0  # frames skipped since the run began
    reconnects: int = 0
    rate: float = 0.0  # results a second, lately
    latency_ns: int = 0  # from decoded frame to result, for the last result

    @property
    def final(self) -> bool:
        """Whether this run will send nothing more for the camera."""
        return self.state in ("ended", "failed")
