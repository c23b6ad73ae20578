"""`dingbus web`"""

from functools import partial

import click

from dingbus.cli import options
from dingbus.cli.commands.run import log_format, start_logging
from dingbus.cli.listen_options import address_options, report_ready
from dingbus.store.backend.store import Store


@click.command()
@address_options(port=8788)
@click.option("--actions", is_flag=True, help="Add buttons: approve, retry, pause, run now …")
@log_format
@options.json_flag
def web(bind: str, port: int, actions: bool, log_format: str | None, as_json: bool) -> None:
    """Serve the dashboard, and /metrics.

    Without --actions it is read-only. Beyond loopback it needs a password, in
    DINGBUS_WEB_PASSWORD.
    """
    from dingbus.web import server

    start_logging(log_format, as_json)
    server.serve(
        Store.open(timeout=5),
        bind,
        port,
        has_actions=actions,
        on_ready=partial(report_ready, as_json=as_json),
    )
