"""`worker` and `scheduler`, and the options that the roles share."""

import os
from pathlib import Path

import click

from dingbus import logs
from dingbus.cli import options
from dingbus.runtime import signals
from dingbus.store.backend.store import Store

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
env_file = click.option(
    "--env-file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="NAME=value lines, such as secrets, to add to the environment.",
)
worker_options = options.together(
    click.option(
        "--concurrency",
        type=click.IntRange(1, 256),
        default=2,
        metavar="N",
        help="Delivery processes; each has up to 512 DINGs in hand.  [default: 2]",
    ),
    allow_eviction,
)


def start_logging(chosen: str | None, as_json: bool) -> None:
    # Through the environment, so that child processes log alike.
    os.environ[logs.FORMAT_VARIABLE] = chosen or ("json" if as_json else "text")
    logs.configure()
    signals.survive_hangups()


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
