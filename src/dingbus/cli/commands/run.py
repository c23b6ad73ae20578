"""The commands that run this host's roles."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dingbus import logs, settings
from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.runtime.daemon import Daemon
from dingbus.runtime.periodic import PeriodicTask
from dingbus.store.backend import server
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.backend.store import Store
from dingbus.store.recipients import host_name
from dingbus.store.stats import heartbeats

if TYPE_CHECKING:
    from dingbus.manifest.reconcile import Plan

_DEFAULT_FILE = Path("dingbus.toml")

# The gate rings RQ's queue under its usual name, and RQ reads this when it is imported.
os.environ.pop("RQ_KEY_PREFIX", None)

log_format = click.option(
    "--log-format",
    type=options.choice("text", "json"),
    envvar=logs.FORMAT_VARIABLE,
    help="One line per fact, on standard error.  [default: text]",
)
allow_eviction = click.option(
    "--allow-eviction", is_flag=True, help="Start even on a Redis that may drop messages."
)
worker_options = options.together(
    click.option(
        "--concurrency",
        type=click.IntRange(1, 256),
        default=2,
        metavar="N",
        help="Delivery processes; each serves 512 recipients at once.  [default: 2]",
    ),
    allow_eviction,
)


def start_logging(chosen: str | None, as_json: bool) -> None:
    # Through the environment, so that child processes log alike.
    os.environ[logs.FORMAT_VARIABLE] = chosen or ("json" if as_json else "text")
    logs.configure()


@click.command()
@worker_options
@log_format
@options.json_flag
def worker(concurrency: int, allow_eviction: bool, log_format: str | None, as_json: bool) -> None:
    """Run this host's DINGs and source commands, in this folder."""
    from dingbus import roles

    start_logging(log_format, as_json)
    running = roles.Roles.once_fit(Store.open(timeout=5), allow_eviction=allow_eviction)
    running.add_worker(concurrency)
    running.run()


@click.command()
@allow_eviction
@log_format
@options.json_flag
def scheduler(allow_eviction: bool, log_format: str | None, as_json: bool) -> None:
    """Wake the workers when a recurring source is due. One serves all hosts."""
    from dingbus import roles

    start_logging(log_format, as_json)
    running = roles.Roles.once_fit(Store.open(timeout=5), allow_eviction=allow_eviction)
    running.add_scheduler()
    running.run()


@click.command()
@click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Apply it first, and serve its routes.  [default: dingbus.toml, if there is one]",
)
@click.option("-d", "--detach", is_flag=True, help="Run in the background, and return once ready.")
@click.option("--bind", metavar="ADDRESS", help="For the routes.  [default: 127.0.0.1]")
@click.option(
    "--port", type=click.IntRange(1, 65535), metavar="N", help="For the routes.  [default: 8787]"
)
@worker_options
@log_format
@options.json_flag
def up(file: Path | None, detach: bool, as_json: bool, **chosen: Any) -> None:
    """Run all roles on this host, and a private Redis if none is set."""
    from dingbus import roles
    from dingbus.manifest.reconcile import Plan
    from dingbus.runtime import preflight

    store, daemon = Store.open(timeout=5), Daemon(settings.usable_home())
    host = host_name.keep(store)
    file = file or (_DEFAULT_FILE if _DEFAULT_FILE.exists() else None)
    if not detach:
        start_logging(chosen["log_format"], as_json)
    plan = Plan(store, file) if file else None  # A mistake should not leave a new bus behind.
    server.prepare(store)
    preflight.check_server(store, allow_eviction=chosen["allow_eviction"])
    serves = plan and (plan.manifest.routes or plan.manifest.tokens)
    if not serves and (chosen["bind"] or chosen["port"]):
        warn = output.warn if detach else logs.warning
        warn("Nothing listens on --bind or --port, since no file declares a route or a token.")

    if detach:
        _apply(plan, say=output.note)
        running = daemon.pid()
        pid = running or daemon.start(["up", *_as_flags({"file": file, **chosen})])
        outcome = "already up" if running else "up"
        document = {"outcome": outcome, "host": host, "pid": pid, "log": str(daemon.log)}
        output.report(document, f"{outcome} on {host}; log: {daemon.log}", as_json=as_json)
        if running and serves and not heartbeats.is_alive(store, "ingress", host):
            output.warn(
                "It serves no routes yet, and follows only the file that it came up with. "
                "For another, run `dingbus down`, then this again."
            )
        return

    everything = roles.Roles(store, host, tasks=[PeriodicTask("log", daemon.trim_log)])
    everything.add_worker(chosen["concurrency"])
    everything.add_scheduler()
    flags = _as_flags({"file": file, "bind": chosen["bind"], "port": chosen["port"]})
    has_routes = threading.Event()
    everything.add_ingress(flags, is_wanted=has_routes.is_set)
    if serves:
        has_routes.set()
    else:
        everything.tasks.append(_watch_for_routes(file or _DEFAULT_FILE, has_routes))
    with daemon.claim():
        _apply(plan, say=logs.info)
        everything.run(on_ready=daemon.mark_ready)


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


def _watch_for_routes(file: Path, found: threading.Event) -> PeriodicTask:
    """Until the first; from then on the ingress follows the file."""
    from dingbus.ingress.reload import FollowedFile
    from dingbus.manifest import load

    def read() -> None:
        manifest = load(file)
        if manifest.routes or manifest.tokens:
            found.set()

    followed = FollowedFile(file, read)
    return PeriodicTask("routes", lambda: None if found.is_set() else followed.look())


def _apply(plan: "Plan | None", *, say: Callable[[str], None]) -> None:
    if plan:
        plan.carry_out(lambda change: say(f"{change.outcome}: {change.kind} {change.name}"))
        # A retirement must not keep an unwatched host from coming up again.
        for warning in [*plan.warnings, *([plan.retirement_notice()] if plan.retired else [])]:
            say(f"warning: {warning}")


def _as_flags(chosen: dict[str, Any]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in chosen.items()
        if value
    ]
