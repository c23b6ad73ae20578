import pytest


@pytest.fixture
def bus(bus):
    bus.add_recipient("ops")
    return bus


@pytest.fixture
def store(bus):
    return bus._store


@pytest.fixture
def up(user, bus):
    """Starts all roles, once the test has declared its sources."""
    return lambda **env: user.start("up", "--concurrency", 1, env=env)
