"""`up` and `down`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dingbus import logs, settings
from dingbus.cli import options
from dingbus.cli.commands import run
from dingbus.cli.render import output
from dingbus.errors import DingbusError
from dingbus.runtime.daemon import Daemon
from dingbus.runtime.log_file import LogFile
from dingbus.runtime.periodic import PeriodicTask
from dingbus.store.backend import server
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.backend.store import Store
from dingbus.store.recipients import host_name
from dingbus.store.stats import heartbeats

if TYPE_CHECKING:
    from dingbus.manifest.reconcile import Plan

_DEFAULT_FILE = Path("dingbus.toml")
_PORT = click.IntRange(1, 65535)

what_to_run = options.together(
    click.option(
        "-f",
        "--file",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="Apply it first, and serve its routes.  [default: dingbus.toml, if there is one]",
    ),
    run.env_file,
    click.option("--bind", metavar="ADDRESS", help="For the routes.  [default: 127.0.0.1]"),
    click.option("--port", type=_PORT, metavar="N", help="For the routes.  [default: 8787]"),
    click.option("--web", is_flag=True, help="Serve the dashboard too, on 127.0.0.1."),
    click.option("--web-port", type=_PORT, metavar="N", help="For the dashboard.  [default: 8788]"),
    click.option("--actions", is_flag=True, help="Give the dashboard its buttons."),
)


@click.command()
@what_to_run
@click.option("-d", "--detach", is_flag=True, help="Run in the background, and return once ready.")
@run.worker_options
@run.log_format
@options.json_flag
def up(detach: bool, as_json: bool, **chosen: Any) -> None:
    """Run all roles on this host, and a private Redis if none is set.

    SIGHUP has it reopen its log and apply the file again.
    """
    from dingbus.runtime import env_file

    try:
        env_file.load(chosen["env_file"])
        store, daemon = Store.open(timeout=5), Daemon(settings.usable_home())
        chosen["file"] = file_or_default(chosen["file"])
        if detach:
            _start_in_background(store, daemon, chosen, as_json=as_json)
        else:
            run.start_logging(chosen["log_format"], as_json)
            _run_here(store, daemon, chosen)
    except DingbusError as error:
        if not detach:
            LogFile(settings.home()).add_last_words(f"error: {error.message}")
        raise


@click.command()
@options.json_flag
def down(as_json: bool) -> None:
    """Stop what `up` started, and the private Redis."""
    home = settings.usable_home()
    stopped = {"roles": Daemon(home).stop(), "redis": PrivateServer(home).stop()}
    names = {"roles": "the roles", "redis": "the private Redis"}
    what = " and ".join(names[key] for key, was_running in stopped.items() if was_running)
    output.report(
        {"outcome": "down", **stopped},
        f"stopped {what}" if what else "nothing was running",
        as_json=as_json,
    )


def file_or_default(file: Path | None) -> Path | None:
    return file or (_DEFAULT_FILE if _DEFAULT_FILE.exists() else None)


def as_flags(chosen: dict[str, Any], *only: str) -> list[str]:
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in chosen.items()
        if value and name in (only or chosen)
    ]


def _prepare(store: Store, chosen: dict[str, Any], warn: Callable[[str], None]) -> "Plan | None":
    from dingbus.manifest.reconcile import Plan
    from dingbus.runtime import preflight

    # A mistake should not leave a new bus behind.
    plan = Plan(store, chosen["file"]) if chosen["file"] else None
    server.prepare(store)
    preflight.check_server(store, allow_eviction=chosen["allow_eviction"])
    if not (plan and plan.manifest.serves) and (chosen["bind"] or chosen["port"]):
        warn("Nothing listens on --bind or --port, since no file declares a route or a token.")
    return plan


def _start_in_background(
    store: Store, daemon: Daemon, chosen: dict[str, Any], *, as_json: bool
) -> None:
    host = host_name.keep(store)
    if plan := _prepare(store, chosen, output.warn):
        _apply(plan, output.note)
    running = daemon.pid()
    pid = running or daemon.start(["up", *as_flags(chosen)])
    outcome, log = "already up" if running else "up", daemon.log.path
    document = {"outcome": outcome, "host": host, "pid": pid, "log": str(log)}
    output.report(document, f"{outcome} on {host}; log: {log}", as_json=as_json)
    if (
        running
        and plan
        and plan.manifest.serves
        and not heartbeats.is_alive(store, "ingress", host)
    ):
        output.warn(
            "It serves no routes yet, and follows only the file that it came up with. "
            "For another, run `dingbus down`, then this again."
        )
    if running and as_flags(chosen, "web", "web_port", "actions", "env_file"):
        output.warn("It runs with the options that it came up with. `dingbus down` ends that.")


def _run_here(store: Store, daemon: Daemon, chosen: dict[str, Any]) -> None:
    from dingbus import roles
    from dingbus.ingress.reload import FollowedFile
    from dingbus.manifest import load
    from dingbus.manifest.reconcile import Plan

    host, plan = host_name.keep(store), _prepare(store, chosen, logs.warning)
    serves = bool(plan and plan.manifest.serves)
    path = chosen["file"] or _DEFAULT_FILE

    def look_for_routes() -> None:
        nonlocal serves
        serves = serves or load(path).serves

    def apply_again() -> None:
        if file := file_or_default(chosen["file"]):
            _apply(Plan(store, file), logs.info)
            logs.info("applied the file again", file=file)

    everything = roles.Roles(store, host)
    everything.add_worker(chosen["concurrency"])
    everything.add_scheduler()
    everything.add_ingress(as_flags(chosen, "file", "env_file", "bind", "port"), lambda: serves)
    of_dashboard = as_flags({"port": chosen["web_port"], "actions": chosen["actions"]})
    if chosen["web"] or of_dashboard:
        everything.add_dashboard(of_dashboard)
    # Until the first route; from then on the ingress follows the file.
    followed = FollowedFile(path, look_for_routes)
    everything.tasks.append(PeriodicTask("routes", lambda: None if serves else followed.look()))
    everything.add_log(daemon.log)
    everything.on_hangup("reading the file again", apply_again)
    with daemon.claim(), daemon.log.capturing():
        if plan:
            _apply(plan, logs.info)
        everything.run(on_ready=daemon.mark_ready)


def _apply(plan: "Plan", say: Callable[[str], None]) -> None:
    plan.carry_out(lambda change: say(f"{change.outcome}: {change.kind} {change.name}"))
    # A retirement must not keep an unwatched host from coming up again.
    for warning in [*plan.warnings, *([plan.retirement_notice()] if plan.retired else [])]:
        say(f"warning: {warning}")
