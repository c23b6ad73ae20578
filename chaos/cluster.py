"""Redis and three hosts, from the compose files that users run."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from chaos import docker
from chaos.docker import ONE_MACHINE, SERVICES, Project
from chaos.machines import NUMBERS, Machines
from harness import spare_port
from harness.replicated_redis import SERVICE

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
    machines: Machines | None  # Of a replicated bus.


@contextmanager
def running(
    images: Mapping[str, str], folder: Path, *, replicated: bool, with_rule: bool
) -> Iterator[Cluster]:
    """Host a runs a whole compose file, the others the role files. Their logs stay in `folder`."""
    admin, client, token = (secrets.token_hex(16) for _ in range(3))
    subnet = f"172.29.{secrets.randbelow(256)}"
    redis_port = spare_port()
    http_ports = {host: spare_port() for host in HOSTS if "ingress" in ROLES[host]}
    dings = folder / "dings" / "seen.jsonl"
    dings.parent.mkdir(exist_ok=True)
    dings.write_bytes(b"")
    dings.parent.chmod(0o755)
    dings.chmod(0o666)
    # Docker cannot unpause a container until a health check that was frozen with it times out.
    unchecked = {"healthcheck": {"interval": "24h"}}
    changes = {role: {**unchecked, "volumes": []} for role in ROLES["a"]}
    changes["worker"]["volumes"].append(f"{dings.parent}:/dings")
    if not with_rule:
        import_module("chaos.without_rule.sitecustomize")
        for change in changes.values():
            change["environment"] = {"PYTHONPATH": "/without_rule"}
            change["volumes"].append(f"{Path(__file__).with_name('without_rule')}:/without_rule")

    def url_of(login: str, place: str = "redis") -> str:
        sentinels = ",".join(f"{subnet}.2{number}" for number in NUMBERS)
        if replicated:
            return f"redis+sentinel://{login}@{sentinels}/{SERVICE}"
        return f"redis://{login}@{place}"

    def project(compose_folder: str, host: str, joins: Project | None = None) -> Project:
        settings = {
            **images,
            "DINGBUS_HOST_NAME": host,
            "DINGBUS_CONFIG": Path(__file__).with_name("config"),
            "DINGBUS_ADMIN_PASSWORD": admin,
            "DINGBUS_CLIENT_PASSWORD": client,
            "DINGBUS_ADMIN_URL": url_of(f"admin:{admin}"),
            "DINGBUS_CLIENT_URL": url_of(f"client:{client}"),
            "DINGBUS_SUBNET": subnet,
            "DINGBUS_WEBHOOK_TOKEN": token,
            "DINGBUS_REDIS_PORT": redis_port,
            "DINGBUS_HTTP_PORT": http_ports.get(host, ""),
        }
        made = Project(compose_folder, folder, settings, joins=joins, changes=changes)
        stack.enter_context(made).up()
        return made

    with ExitStack() as stack:
        hub = project(ONE_MACHINE if replicated else ".", "a")
        names = [name for name in SERVICES[hub.folder] if name not in ("apply", *ROLES["a"])]
        containers = {("redis", name): hub.container(name) for name in names}
        machines = Machines(hub, subnet, admin, images["DINGBUS_IMAGE"]) if replicated else None
        for host in HOSTS:
            for role in ROLES[host]:
                compose_folder = "workers" if role == "worker" else role
                owner = hub if host == "a" else project(compose_folder, host, hub)
                containers[host, role] = owner.container(role)
        url = url_of(f"client:{client}", f"127.0.0.1:{redis_port}")
        try:
            yield Cluster(hub.network, containers, url, http_ports, token, dings, machines)
        finally:
            for (host, role), container in containers.items():
                (folder / f"{host}-{role}.log").write_text(docker.logs(container))
