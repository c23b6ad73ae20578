"""`dingbus service`"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from dingbus import files, manifest, settings
from dingbus.cli import options
from dingbus.cli.commands import up
from dingbus.cli.render import output
from dingbus.errors import InvalidInput
from dingbus.runtime import env_file, processes
from dingbus.runtime import service as services
from dingbus.runtime.daemon import Daemon

# What a service manager would not pass on, and is no secret.
_KEPT = (
    *("HOME", "PATH", "PYTHONPATH", "LANG", "TZ"),
    *("DINGBUS_HOST", "DINGBUS_LOG_FORMAT", "DINGBUS_SPOOL_MIB"),
)
_URLS = ("DINGBUS_URL", "DINGBUS_CLIENT_URL")


@click.group()
def service() -> None:
    """Have `dingbus up` come back after a crash or a reboot."""


@service.command()
@up.what_to_run
@click.option("--print", "only_print", is_flag=True, help="Show it, and change nothing.")
@options.json_flag
def install(only_print: bool, as_json: bool, **chosen: Any) -> None:
    """Write a systemd user unit, or a launchd agent on macOS, and start it.

    It runs `dingbus up` in this folder, with this PATH and this bus.
    """
    chosen["file"] = up.file_or_default(chosen["file"])
    chosen = {
        key: each.absolute() if isinstance(each, Path) else each for key, each in chosen.items()
    }
    from_file = env_file.read(chosen["env_file"]) if chosen["env_file"] else {}
    wanted = manifest.load(chosen["file"]).secret_variables if chosen["file"] else set()
    variables = _variables(from_file)
    daemon, manager = Daemon(Path(variables["DINGBUS_HOME"])), services.manager()
    assignments = [f"{name}={value}" for name, value in variables.items()]
    command = [
        "/usr/bin/env",
        *assignments,
        *processes.python("dingbus", "up", *up.as_flags(chosen)),
    ]
    if any(re.search(r"[\x00-\x1f\ud800-\udfff]", word) for word in (*command, str(Path.cwd()))):
        raise InvalidInput(
            "invalid_input",
            "A path or a variable holds a control character or is not UTF-8, and a service cannot "
            "name it. Rename this folder or that file, or mend PATH.",
        )
    text = manager.text(services.Service(command, Path.cwd(), daemon.log.path))
    warnings = [
        f"{name} is a secret that the service will not have. Put it in a file for --env-file."
        for name in sorted(wanted | {settings.WEB_PASSWORD_VARIABLE} & os.environ.keys())
        if not from_file.get(name)
    ]
    if only_print:
        document = {"outcome": "printed", "path": str(manager.path), "text": text}
        output.json_line(document) if as_json else output.block(text.rstrip("\n"))
    else:
        own = manager.word(f"DINGBUS_HOME={variables['DINGBUS_HOME']}")
        outcome, warning = _install(manager, text, own, daemon)
        warnings += filter(None, [warning])
        document = {"outcome": outcome, "path": str(manager.path)}
        output.report(document, f"{outcome} {manager.path}", as_json=as_json)
    for warning in filter(None, [*warnings, manager.without_login()]):
        output.warn(warning)


@service.command()
@options.json_flag
def remove(as_json: bool) -> None:
    """Stop the service, and delete what `install` wrote. The bus stays."""
    manager = services.manager()
    if was_there := manager.path.exists():
        if cause := services.run(manager.stop):
            output.warn(f"It may still run ({cause}). `dingbus down` stops it.")
        manager.path.unlink()
    document = {"outcome": "removed" if was_there else "not installed", "path": str(manager.path)}
    output.report(document, f"{document['outcome']}: {manager.path}", as_json=as_json)


def _variables(from_file: Mapping[str, str]) -> dict[str, str]:
    """They stand in the command, which anyone on this machine can read."""
    found = {name: os.environ[name] for name in _KEPT if os.environ.get(name)}
    found["DINGBUS_HOME"] = from_file.get("DINGBUS_HOME") or str(settings.usable_home())
    for name in _URLS:
        url = os.environ.get(name, "").strip()
        if not url or name in from_file or (name == "DINGBUS_URL" and url == settings.kept_url()):
            continue
        if "@" in url or "password" in url.partition("?")[2]:
            raise InvalidInput(
                "secret_in_service",
                f"{name} holds a password, which other users could read in a service. Put the line "
                f"{name}=… in a file that only you can read, and give that as --env-file.",
            )
        found[name] = url
    return found


def _install(
    manager: services.Systemd | services.Launchd, text: str, own_word: str, daemon: Daemon
) -> tuple[str, str | None]:
    """The outcome, and what is left for the user to do."""
    path = manager.path
    if path.exists():
        if not re.search(rf"\s{re.escape(own_word)}\s", path.read_text(errors="replace")):
            raise InvalidInput(
                "service_taken",
                f"{path} runs another bus, which would stop in silence. If that is what you want, "
                "run `dingbus service remove` first. Else see --print for a second one.",
            )
        services.run(manager.stop)
    daemon.log.open().close()
    files.write_durably(path, text.encode(), scratch=path.with_suffix(".part"))
    if cause := services.run(manager.start):
        steps = "; ".join(manager.start)
        return "written", f"It is not started ({cause}). In a login session, run: {steps}"
    return "installed", None
