"""The three servers and three sentinels of a replicated run, and what can be done to them."""

from collections.abc import Sequence
from typing import NamedTuple

import redis

from chaos.docker import Project, docker, inspect
from harness.replicated_redis import SERVICE, is_whole, named_primary

NUMBERS = (1, 2, 3)

# Adds (0x890B) or deletes (0x890C) a route that rejects each address. It needs no `ip` program.
_SET_ROUTES = """
import fcntl, socket, struct, sys
def at(ip): return struct.pack("HH4s8x", socket.AF_INET, 0, socket.inet_aton(ip))
for ip in sys.argv[2:]:
    route = struct.pack("L16s16s16sH", 0, at(ip), at("0.0.0.0"), at("255.255.255.255"), 0x205)
    fcntl.ioctl(socket.socket(), int(sys.argv[1], 16), route.ljust(128, b"\\0"))
"""


class Node(NamedTuple):
    container: str
    ip: str
    client: redis.Redis


class Machine(NamedTuple):
    server: Node
    sentinel: Node


class Machines:
    def __init__(self, project: Project, subnet: str, password: str, image: str) -> None:
        def node(service: str, ip: str, port: int) -> Node:
            client = redis.Redis(
                ip, port, username="admin", password=password, protocol=2, decode_responses=True,
                retry=None, socket_timeout=1, socket_connect_timeout=1,
            )  # fmt: skip
            return Node(project.container(service), ip, client)

        self.all = [
            Machine(
                node(f"server-{number}", f"{subnet}.1{number}", 6379),
                node(f"sentinel-{number}", f"{subnet}.2{number}", 26379),
            )
            for number in NUMBERS
        ]
        self._network, self._image = project.network, image

    def primary(self, according_to: Machine) -> Machine:
        ip = named_primary(according_to.sentinel.client).partition(":")[0]
        return next(each for each in self.all if each.server.ip == ip)

    def are_whole(self) -> bool:
        servers = {f"{each.server.ip}:6379": each.server.client for each in self.all}
        return is_whole(servers, [each.sentinel.client for each in self.all])

    def is_a_sentinel_dazed(self) -> bool:
        """For 30 s after a freeze, a sentinel is in TILT mode and finds nothing down."""
        return any(each.sentinel.client.info("sentinel")["sentinel_tilt"] for each in self.all)

    def ask_for_failover(self, machine: Machine) -> bool:
        try:
            return bool(machine.sentinel.client.execute_command("SENTINEL", "FAILOVER", SERVICE))
        except redis.ResponseError:  # It has yet to learn that a replica is fit.
            return False

    def disconnect(self, node: Node) -> None:
        docker("network", "disconnect", self._network, node.container)

    def connect(self, node: Node) -> None:
        docker("network", "connect", f"--ip={node.ip}", self._network, node.container)

    def set_links(self, node: Node, others: Sequence[Node], *, are_cut: bool) -> None:
        """Only those links: everybody else still reaches both ends."""
        within = (f"--network=container:{node.container}", "--cap-add=NET_ADMIN", "--user=0")
        program = ("python", "-Sc", _SET_ROUTES, "0x890B" if are_cut else "0x890C")
        docker("run", "--rm", *within, self._image, *program, *(each.ip for each in others))

    def wipe(self, node: Node) -> None:
        [volume] = (each for each in inspect(node.container)["Mounts"] if each["Type"] == "volume")
        within = ("--network=none", "--user=0", f"--volume={volume['Name']}:/data")
        docker("run", "--rm", *within, self._image, "sh", "-c", "rm -r /data/*")
