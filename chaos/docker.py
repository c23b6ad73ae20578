"""The repository's own compose files, run as throw-away projects."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).parent.parent
ONE_MACHINE, THREE_MACHINES = "deploy/replicated/one-machine", "deploy/replicated/three-machines"
SERVICES = {
    ".": ("redis", "apply", "ingress", "scheduler", "worker"),
    ONE_MACHINE: (
        *(f"{kind}-{number}" for kind in ("server", "sentinel") for number in (1, 2, 3)),
        *("apply", "ingress", "scheduler", "worker"),
    ),
    THREE_MACHINES: ("server", "sentinel"),
    "ingress": ("ingress",),
    "scheduler": ("scheduler",),
    "workers": ("worker",),
}
# Docker would ask the outside world for the name of a container that is down. Here nobody
# answers, and the look-up fails after a second.
_NO_OUTSIDE_DNS = {"dns": ["127.0.0.1"], "dns_opt": ["timeout:1", "attempts:1"]}


class CommandFailed(Exception):
    pass


def run(*command: object) -> str:
    # The caller's own bus and Compose settings must not reach a project.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("DINGBUS_", "COMPOSE_"))}
    words = list(map(str, command))
    done = subprocess.run(
        words, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900
    )
    if done.returncode:
        raise CommandFailed(f"{shlex.join(words)}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout.strip()


def docker(*arguments: object) -> str:
    return run("docker", *arguments)


def inspect(name: str) -> Any:
    return json.loads(docker("inspect", name))[0]


def logs(container: str) -> str:
    command = ["docker", "logs", container]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.decode()


@cache
def compose_command() -> Sequence[str] | None:
    """None where there is no Compose, or no engine to run it on."""
    try:
        docker("info")
    except (CommandFailed, FileNotFoundError):
        return None
    try:
        docker("compose", "version")
    except CommandFailed:
        return ["docker-compose"] if shutil.which("docker-compose") else None
    return ["docker", "compose"]


class Project:
    """The compose file in `folder`, with `settings` as its .env. Leaving removes all it made."""

    def __init__(
        self,
        folder: str,
        scratch: Path,
        settings: Mapping[str, object],
        *,
        joins: Self | None = None,
        overlays: Sequence[str] = (),
        changes: Mapping[str, Mapping[str, object]] | None = None,
    ) -> None:
        self.folder = folder
        self.name = f"dingbus-test-{os.urandom(4).hex()}"
        self.network: str = joins.network if joins else f"{self.name}_default"
        env_file, override = scratch / f"{self.name}.env", scratch / f"{self.name}.json"
        env_file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

        services = {
            name: {**_NO_OUTSIDE_DNS, **(changes or {}).get(name, {})} for name in SERVICES[folder]
        }
        networks = {"default": {"external": True, "name": self.network}} if joins else {}
        override.write_text(json.dumps({"services": services, "networks": networks}))

        files = [ROOT / folder / "compose.yaml", *(ROOT / each for each in overlays), override]
        self._options = [f"--project-name={self.name}", f"--env-file={env_file}"]
        self._options += [f"--file={each}" for each in files]
        self._label = f"--filter=label=com.docker.compose.project={self.name}"

    def __call__(self, *arguments: object) -> str:
        return run(*compose_command() or (), *self._options, *arguments)

    def up(self, *arguments: object) -> None:
        self("up", "--detach", "--no-build", *arguments)

    def containers(self, service: str | None = None) -> list[str]:
        only = [f"--filter=label=com.docker.compose.service={service}"] if service else []
        return sorted(docker("ps", "--all", "--format={{.Names}}", self._label, *only).split())

    def container(self, service: str) -> str:
        [only] = self.containers(service)
        return only

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Unlike `compose down`, this also removes paused containers, and waits for none.
        if containers := self.containers():
            docker("rm", "--force", "--volumes", *containers)
        for kind in ("volume", "network"):
            if made := docker(kind, "ls", "--quiet", self._label).split():
                docker(kind, "rm", *made)
