"""Telling when a machine cannot hold its preset on a live source, and which would fit."""

from skyground.configs.settings import Settings, load_preset

_WINDOW_SECONDS = 5.0
_MOST_DROPPED = 0.1  # of the frames
_BUSY = 0.6  # of the time; with less, it is not the labeler that drops frames
_ROOM = 0.8  # of the time, that a preset may need and still be said to fit
_FRAME_OVER_PASS = 0.1  # the most that a frame costs without its pass


class LoadWatch:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._began: tuple[float, int] | None = None  # the window's time, and the drops until then
        self._seconds: list[float] = []
        self._passes = 0
        self._told = False

    def add(self, now: float, seconds: float, had_pass: bool, drops: int) -> str | None:
        """Takes how long a frame took, and all the drops so far. Returns its advice once, or never."""
        began, earlier_drops = self._began = self._began or (now, drops)
        self._seconds.append(seconds)
        self._passes += had_pass
        if now - began < _WINDOW_SECONDS:
            return None
        times, passes, dropped = self._seconds, self._passes, drops - earlier_drops
        self._began, self._seconds, self._passes = (now, drops), [], 0
        offered = len(times) + dropped
        if self._told or dropped <= _MOST_DROPPED * offered or sum(times) < _BUSY * (now - began):
            return None
        self._told = True
        frame = min(*times, _FRAME_OVER_PASS * sum(times) / passes) if passes else min(times)
        advice = self._advice(
            offered / (now - began), frame, (sum(times) - frame * len(times)) / passes if passes else 0
        )
        return f"this machine cannot hold these settings, and drops {dropped / offered:.0%} of the frames; {advice}"

    def _advice(self, rate: float, frame_seconds: float, pass_seconds: float) -> str:
        own = self._settings
        if not pass_seconds:
            return "the presets default and fast cost far less than paper"
        for name in ("default", "fast"):
            other = load_preset(name)
            passes = pass_seconds * other.encoder.pixels / own.encoder.pixels / other.key_frames.busy_every_s
            frames = frame_seconds * other.picture.pixels / own.picture.pixels * rate
            if other.encoder.pixels < own.encoder.pixels and passes + frames < _ROOM:
                return f"the preset {name} would fit"
        return "no preset is sure to fit, so give it more threads, or lower the camera's frame rate"
