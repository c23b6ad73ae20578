"""`dingbus web`"""

import click

from dingbus.cli import options
from dingbus.cli.run import log_format, start_logging
from dingbus.store.connection import Store


@click.command()
@click.option("--bind", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8788, help="[default: 8788]")
@log_format
@options.json_flag
def web(bind: str, port: int, log_format: str | None, as_json: bool) -> None:
    """Serve the read-only dashboard, and /metrics.

    Beyond loopback it needs a password, in DINGBUS_WEB_PASSWORD.
    """
    from dingbus.web import server

    start_logging(log_format, as_json)
    server.serve(Store.open(timeout=5), bind, port)
