import json
import time

import pytest


@pytest.fixture
def beat(bus):
    """Sends one heartbeat, as a role on another host would. A lifetime of 0 means it stopped."""

    def send(role, host, *, lifetime=600_000, skew=0, details=None):
        clock = round((time.time() + skew) * 1000)
        own = {"role": role, "host": host, "pid": 1, "clock": clock, "details": details or {}}
        bus._store.run("beat", f"{role}:{host}", "only", lifetime, json.dumps(own))

    return send
