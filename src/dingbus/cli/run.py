"""The commands that run this host's roles."""

import os
from typing import Any

import click

from dingbus import logs, settings
from dingbus.cli import options, output
from dingbus.store import server
from dingbus.store.connection import Store
from dingbus.store.private import PrivateServer
from dingbus.workers.daemon import Daemon
from dingbus.workers.supervisor import Chore, Supervisor

# The gate rings RQ's queue under its usual name, and RQ reads this when it is imported.
os.environ.pop("RQ_KEY_PREFIX", None)

log_format = click.option(
    "--log-format",
    type=options.choice("text", "json"),
    envvar=logs.FORMAT_VARIABLE,
    help="One line per fact, on standard error.  [default: text]",
)
worker_options = options.together(
    click.option(
        "--concurrency",
        type=click.IntRange(1, 256),
        default=2,
        metavar="N",
        help="Delivery processes; each serves 64 recipients at once.  [default: 2]",
    ),
    click.option(
        "--allow-eviction", is_flag=True, help="Start even on a Redis that may drop messages."
    ),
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
    from dingbus.workers import role

    start_logging(log_format, as_json)
    store, host = Store.open(timeout=5), settings.host()
    role.await_fit_server(store, allow_eviction=allow_eviction)
    Supervisor(role.children(store, host, concurrency), role.chores(store, host)).run(
        on_ready=lambda: logs.info("ready", host=host)
    )


@click.command()
@click.option("-d", "--detach", is_flag=True, help="Run in the background, and return once ready.")
@worker_options
@log_format
@options.json_flag
def up(detach: bool, as_json: bool, **chosen: Any) -> None:
    """Run all roles on this host, and a private Redis if none is set."""
    from dingbus.workers import role

    store, host, daemon = Store.open(timeout=5), settings.host(), Daemon(settings.home())
    server.prepare(store)
    if detach:
        role.check_server(store, allow_eviction=chosen["allow_eviction"])
        running = daemon.pid()
        pid = running or daemon.start(["up", *_as_flags(chosen)])
        outcome = "already up" if running else "up"
        document = {"outcome": outcome, "host": host, "pid": pid, "log": str(daemon.log)}
        output.report(document, f"{outcome} on {host}; log: {daemon.log}", as_json=as_json)
        return

    start_logging(chosen["log_format"], as_json)
    role.check_server(store, allow_eviction=chosen["allow_eviction"])
    children = role.children(store, host, chosen["concurrency"])
    chores = [*role.chores(store, host), Chore("log", daemon.trim_log)]

    def on_ready() -> None:
        daemon.mark_ready()
        logs.info("ready", host=host)

    with daemon.claim():
        Supervisor(children, chores).run(on_ready)


@click.command()
@options.json_flag
def down(as_json: bool) -> None:
    """Stop what `up` started, and the private Redis."""
    home = settings.home()
    stopped = {"roles": Daemon(home).stop(), "redis": PrivateServer(home).stop()}
    names = {"roles": "the roles", "redis": "the private Redis"}
    what = " and ".join(names[key] for key, was_running in stopped.items() if was_running)
    output.report(
        {"outcome": "down", **stopped},
        f"stopped {what}" if what else "nothing was running",
        as_json=as_json,
    )


def _as_flags(chosen: dict[str, Any]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in chosen.items()
        if value
    ]
