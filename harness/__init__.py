"""Real servers and real processes, for the tests and the benchmarks alike."""

from harness.processes import free_port, is_running, json_lines, kill_tree, spare_port, until
from harness.redis_server import RedisServer
from harness.replicated_redis import ReplicatedRedis
from harness.user import PROGRAMS, ROOT, Result, User

__all__ = [
    "PROGRAMS", "ROOT", "RedisServer", "ReplicatedRedis", "Result", "User",
    "free_port", "is_running", "json_lines", "kill_tree", "spare_port", "until",
]  # fmt: skip
