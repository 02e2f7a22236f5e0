import pytest

from skyground.stream.transport.status import Status
from skyground.tools.running.report import StateLog


@pytest.mark.parametrize("live", [True, False])
def test_a_slow_replay_is_not_logged_as_stale(caplog, live):
    state_log = StateLog(live)
    for state in ("stale", "degraded"):
        state_log(Status(camera="front", state=state))
    assert ("is stale" in caplog.text, "is degraded" in caplog.text) == (live, True)
