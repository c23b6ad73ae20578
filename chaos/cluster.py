"""Redis and three hosts, from the compose files that users run."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from chaos import docker
from chaos.docker import Project
from harness import spare_port

ROLES = {
    "a": ("ingress", "scheduler", "worker"),
    "b": ("ingress", "worker"),
    "c": ("scheduler", "worker"),
    "redis": ("redis",),
}
HOSTS = ("a", "b", "c")


@dataclass
class Cluster:
    network: str
    containers: dict[tuple[str, str], str]  # By host and role.
    client_url: str
    http_ports: dict[str, int]
    token: str
    dings: Path


@contextmanager
def running(images: Mapping[str, str], folder: Path) -> Iterator[Cluster]:
    """Host a runs compose.yaml, the others run the role files. Their logs stay in `folder`."""
    admin, client, token = (secrets.token_hex(16) for _ in range(3))
    redis_port = spare_port()
    http_ports = {host: spare_port() for host in HOSTS if "ingress" in ROLES[host]}
    dings = folder / "dings" / "seen.jsonl"
    dings.parent.mkdir(exist_ok=True)
    dings.write_bytes(b"")
    dings.parent.chmod(0o755)
    dings.chmod(0o666)
    # Docker cannot unpause a container until a health check that was frozen with it times out.
    unchecked = {"healthcheck": {"interval": "24h"}}
    changes = dict.fromkeys(ROLES["a"], unchecked)
    changes["worker"] = {**unchecked, "volumes": [f"{dings.parent}:/dings"]}

    def project(compose_folder: str, host: str, joins: Project | None = None) -> Project:
        settings = {
            **images,
            "DINGBUS_HOST_NAME": host,
            "DINGBUS_CONFIG": Path(__file__).with_name("config"),
            "DINGBUS_ADMIN_PASSWORD": admin,
            "DINGBUS_CLIENT_PASSWORD": client,
            "DINGBUS_ADMIN_URL": f"redis://admin:{admin}@redis",
            "DINGBUS_CLIENT_URL": f"redis://client:{client}@redis",
            "DINGBUS_WEBHOOK_TOKEN": token,
            "DINGBUS_REDIS_PORT": redis_port,
            "DINGBUS_HTTP_PORT": http_ports.get(host, ""),
        }
        made = Project(compose_folder, folder, settings, joins=joins, changes=changes)
        stack.enter_context(made).up()
        return made

    with ExitStack() as stack:
        hub = project(".", "a")
        containers = {("redis", "redis"): hub.container("redis")}
        for host in HOSTS:
            for role in ROLES[host]:
                compose_folder = "workers" if role == "worker" else role
                owner = hub if host == "a" else project(compose_folder, host, hub)
                containers[host, role] = owner.container(role)
        url = f"redis://client:{client}@127.0.0.1:{redis_port}"
        try:
            yield Cluster(hub.network, containers, url, http_ports, token, dings)
        finally:
            for (host, role), container in containers.items():
                (folder / f"{host}-{role}.log").write_text(docker.logs(container))
