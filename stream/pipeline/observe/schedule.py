"""When the next key frame is taken: by time, and sooner when the picture changes."""

from skyground.configs.settings import KeyFrameSettings

_MOST_SAVED = 2  # passes


class Schedule:
    """Time earns passes, one for each `busy_every_s`, which bounds the cost of footage with no cuts."""

    def __init__(self, settings: KeyFrameSettings) -> None:
        self._settings = settings
        self._saved = float(_MOST_SAVED)
        self._age = 0.0  # seconds since the last key frame

    def is_due(self, seconds: float, changed: float, new_on_ground: bool, busy: bool) -> bool:
        """Whether this frame, `seconds` after the last, is to be a key frame.

        The share `changed` of it no longer matches the last one. `busy` says that a pass is under way.
        """
        settings = self._settings
        self._age += seconds
        self._saved = min(self._saved + seconds / settings.busy_every_s, _MOST_SAVED)
        wait = settings.busy_every_s if changed > settings.change else settings.every_s
        on_time = self._age + seconds / 2 > wait  # the nearest frame, however stamps jitter
        return not busy and (on_time or new_on_ground) and self.spend(urgent=new_on_ground)

    def spend(self, urgent: bool) -> bool:
        """Pays for a pass if it can. Only an urgent one may borrow, so routine ones never use up its chance."""
        if self._saved < (0 if urgent else 1):
            return False
        self._saved, self._age = self._saved - 1, 0
        return True
