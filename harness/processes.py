"""Watching and ending processes, and the one way to wait for them."""

import json
import random
import socket
import time
from contextlib import suppress

import psutil
import redis

from dingbus.errors import RedisAway


def until(condition, timeout=60, pause=0.02):
    """Poll until `condition()` is true, and return its value. The time-out only ends a hang."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(RedisAway, redis.ConnectionError, redis.TimeoutError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(pause)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def spare_port():
    """Below the ephemeral ports, so that nothing takes it while its server is down."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := random.SystemRandom().randrange(10_000, 32_000)))
            return port


def json_lines(path):
    """The whole lines of a file that a handler appends to."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
