"""The real Dockerfile and compose files, on stand-in base images."""

import json
import shutil
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
import urllib3

from chaos import images
from chaos.docker import THREE_MACHINES, CommandFailed, Project, docker, inspect, logs
from dingbus import Bus
from tests.deploy.shipped import PASSWORD_SETTINGS, PASSWORDS, require_docker
from tests.harness import ROOT, json_lines, self_signed, spare_port, until

pytestmark = pytest.mark.timeout(900)

TOKEN = "token-of-a-test"
ROLES = ("ingress", "scheduler", "worker")


@pytest.fixture
def project(tmp_path):
    """Makes projects, and removes them after the test, the last first."""
    require_docker()

    def make(folder, settings, **options):
        made = stack.enter_context(Project(folder, tmp_path, settings, **options))
        stack.callback(lambda: [print(each, logs(each)[-3000:]) for each in made.containers()])
        return made

    with ExitStack() as stack:
        yield make


@pytest.fixture
def hub(project, certificates):
    """compose.yaml with TLS on, not yet started."""
    ports = {f"DINGBUS_{name}_PORT": spare_port() for name in ("REDIS", "TLS", "HTTP")}
    settings = {
        **images.build(),
        **PASSWORD_SETTINGS,
        **ports,
        "DINGBUS_WEBHOOK_TOKEN": TOKEN,
        "DINGBUS_TLS_FOLDER": certificates,
        "DINGBUS_CONCURRENCY": 1,
    }
    redis_port, tls_port, http_port = ports.values()
    with Bus(f"redis://admin:{PASSWORDS['admin']}@127.0.0.1:{redis_port}") as bus:
        compose = project(".", settings, overlays=["deploy/tls.yaml"])
        yield SimpleNamespace(compose=compose, bus=bus, tls_port=tls_port, http_port=http_port)


def post(port, event_id):
    def attempt():
        with suppress(urllib3.exceptions.HTTPError):
            headers = {"Authorization": f"Bearer {TOKEN}", "Idempotency-Key": event_id}
            url = f"http://127.0.0.1:{port}/events"
            return [urllib3.request("POST", url, json={}, headers=headers, retries=False)]

    [response] = until(attempt)
    assert response.status == 202, response.data
    return response.json()["receipts"][0]


def delivered(bus, name):
    return [each.event_id for each in bus.ls(name) if each.delivery == "delivered"]


def passes_health_check(container):
    """Runs the check now. Docker would take half a minute to call a container unhealthy."""
    form, *command = inspect(container)["Config"]["Healthcheck"]["Test"]
    try:
        docker("exec", container, *(["sh", "-c"] if form == "CMD-SHELL" else []), *command)
    except CommandFailed:
        return False
    return True


def stop(*containers):
    docker("stop", "-t", 60, *containers)


def await_health(*containers):
    for each in containers:
        until(lambda each=each: inspect(each)["State"]["Health"]["Status"] == "healthy", pause=1)


def test_one_machine_keeps_everything_when_its_containers_are_made_anew(hub):
    compose, bus = hub.compose, hub.bus
    compose.up()
    first = post(hub.http_port, "1")
    until(lambda: delivered(bus, "ops") == ["1"])

    containers = {role: compose.container(role) for role in (*ROLES, "redis")}
    await_health(*containers.values())
    for role, container in containers.items():
        assert docker("exec", container, "id", "-u") != "0"
        found = inspect(container)
        bindings = (found["HostConfig"]["PortBindings"] or {}).values()
        assert {each["HostIp"] for port in bindings for each in port} <= {"127.0.0.1"}
        assert (PASSWORDS["admin"] in str(found["Config"]["Env"])) == (role != "ingress")

    # One event waits in Redis for the worker, and one in the spool for Redis.
    stop(containers["worker"])
    post(hub.http_port, "2")
    stop(containers["redis"])
    assert post(hub.http_port, "3")["outcome"] == "spooled"
    until(lambda: not passes_health_check(containers["scheduler"]), pause=2)
    assert passes_health_check(containers["ingress"])
    stop(containers["ingress"], containers["scheduler"])
    exits = {role: inspect(each)["State"]["ExitCode"] for role, each in containers.items()}
    assert exits == dict.fromkeys(containers, 0)

    compose("down")
    assert compose.containers() == []
    compose.up("--scale", "worker=2", "--scale", "scheduler=2")
    until(lambda: delivered(bus, "ops") == ["1", "2", "3"])
    assert post(hub.http_port, "1")["message_id"] == first["message_id"]
    workers = compose.containers("worker")
    await_health(*workers, *compose.containers("scheduler"))
    assert len(workers) == 2
    seen = docker("exec", workers[1], "cat", "/var/lib/dingbus/ops.jsonl").splitlines()
    assert [json.loads(line)["event_id"] for line in seen] == ["1", "2", "3"]


def test_other_hosts_and_a_native_worker_join_over_tls(hub, project, certificates, newcomer):
    config = newcomer.folder / "config"
    shutil.copytree(ROOT / "deploy" / "config", config)
    shutil.copy(certificates / "redis.crt", config)
    with (config / "dingbus.toml").open("a") as file:
        file.write('[tokens.ops]\nsecret_env = "DINGBUS_WEBHOOK_TOKEN"\nas = "ops"\n')
    hub.compose.up("redis")
    until(lambda: hub.bus.ls("postmaster") == [])
    hub.bus.add_recipient("ops", host="far", exec='test "$DINGBUS_HOST" = far')
    hub.bus.add_recipient("agent", host="laptop", exec="cat >> dings")
    hub.bus.add_source("clock", to="agent", host="far", every="1s", command="echo $DINGBUS_HOST")

    settings = {
        **images.build(),
        **{
            f"DINGBUS_{user.upper()}_URL": f"rediss://{user}:{password}@redis:6380"
            "?ssl_ca_certs=/config/redis.crt"
            for user, password in PASSWORDS.items()
        },
        "DINGBUS_HOST_NAME": "far",
        "DINGBUS_CONFIG": config,
        "DINGBUS_WEBHOOK_TOKEN": TOKEN,
        "DINGBUS_HTTP_PORT": (http_port := spare_port()),
        "DINGBUS_CONCURRENCY": 1,
    }
    for folder in ("workers", "scheduler", "ingress"):
        project(folder, settings, joins=hub.compose).up()
    url = (
        f"rediss://admin:{PASSWORDS['admin']}@localhost:{hub.tls_port}"
        f"?ssl_ca_certs={certificates}/redis.crt"
    )
    newcomer.start_worker(env={"DINGBUS_URL": url, "DINGBUS_HOST": "laptop"})

    post(http_port, "1")
    until(lambda: delivered(hub.bus, "ops") == ["1"])
    assert until(lambda: json_lines(newcomer.folder / "dings"))[0]["body"] == "far\n"

    def as_ops(path, document):
        headers = {"Authorization": f"Bearer {TOKEN}", "Accept": "application/json"}
        url = f"http://127.0.0.1:{http_port}{path}"
        return urllib3.request("POST", url, json=document, headers=headers, timeout=60).json()

    [taken] = as_ops("/v1/inbox/next", {"wait": "30s"})["messages"]
    assert as_ops("/v1/inbox/next", {"wait": "100ms"}) == {"messages": []}
    done = {"name": "done", "arguments": {"id": taken["id"], "body": "far away"}}
    as_ops("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": done})
    assert hub.bus.result(taken["id"], timeout=0).text == "far away"


@pytest.mark.parametrize("folder", [".", "workers"])
def test_compose_names_what_is_missing_from_env(project, folder):
    lines = (ROOT / ".env.example").read_text().splitlines()
    unfilled = dict(line.split("=") for line in lines if line and not line.startswith("#"))
    with pytest.raises(CommandFailed, match=r"set it in \.env"):
        project(folder, unfilled)("config")


def test_three_machines_find_each_other_over_tls(project, tmp_path):
    certificate = self_signed(tmp_path / "tls", "IP:127.0.0.1")
    servers, sentinels = (",".join(f"127.0.0.1:{spare_port()}" for _ in range(3)) for _ in range(2))
    settings = {**images.build(), **PASSWORD_SETTINGS, "DINGBUS_TLS_FOLDER": certificate}
    settings |= {"DINGBUS_SERVERS": servers, "DINGBUS_SENTINELS": sentinels}
    machines = [
        project(
            THREE_MACHINES,
            {**settings, "DINGBUS_NUMBER": number},
            overlays=[f"{THREE_MACHINES}/tls.yaml"],
        )
        for number in (1, 2, 3)
    ]
    for each in machines:
        each.up()
    url = f"rediss+sentinel://admin:{PASSWORDS['admin']}@{sentinels}/dingbus"
    with Bus(f"{url}?ssl_ca_certs={certificate}/redis.crt") as bus:
        until(lambda: not bus.status().findings, pause=0.5)
        first = bus.emit("postmaster", "text", source="test", event_id="1")
        machines[0]("down", "--volumes")
        assert until(lambda: bus.ls("postmaster"))[0].id == first.message_id
