"""Which tabs have a page open. Each counts only for a while after its last sign of life."""

import threading
import time

FIRST_VISIT_SECONDS = 20.0  # from the page's opening: a short clip ends before anyone has clicked its address
TIMEOUT_SECONDS = {"visible": 10.0, "hidden": 600.0, "gone": 3.0}  # the last lets a tab reload


class OpenTabs:
    def __init__(self) -> None:
        self._until = {"": time.monotonic() + FIRST_VISIT_SECONDS}  # by tab; the nameless one is yet to come
        self._gone: set[str] = set()
        self._untold: set[str] = set()  # the tabs that have not heard of the run's end
        self._changed = threading.Condition()

    def hear(self, tab: str, sign: str, told: bool = False) -> None:
        """`sign` is a key of TIMEOUT_SECONDS. A tab's requests may arrive out of order."""
        now = time.monotonic()
        with self._changed:
            if tab and tab not in self._gone:
                self._until = {other: until for other, until in self._until.items() if other and until > now}
                earned = 0 if sign == "gone" else self._until.get(tab, 0)
                self._until[tab] = max(earned, now + TIMEOUT_SECONDS[sign])
                if sign == "gone":
                    self._gone.add(tab)
                if told or sign == "gone":
                    self._untold.discard(tab)
                elif sign == "visible":
                    self._untold.add(tab)
                self._changed.notify_all()

    @property
    def expected(self) -> bool:
        """Whether anyone is watching, or may be about to."""
        with self._changed:
            return max(self._until.values()) > time.monotonic()

    def wait_until_told(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: all(self._until.get(tab, 0) < time.monotonic() for tab in self._untold), seconds
            )
