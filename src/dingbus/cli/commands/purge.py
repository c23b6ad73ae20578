"""`dingbus purge`"""

import click

from dingbus.cli import options
from dingbus.cli.render import output, progress
from dingbus.model.text import counted
from dingbus.operations import purging
from dingbus.store.backend.store import Store


@click.command()
@options.inbox_name
@click.option("--older-than", type=options.DURATION, help="Counted from storing; 0s for all.")
@click.option("--read", is_flag=True, help="The read ones too; of any age, unless --older-than.")
@options.json_flag
def purge(name: str, older_than: float | None, read: bool, as_json: bool) -> None:
    """Delete archived and gone messages. Their receipts stay."""
    pages = purging.purge.pages(name, older_than, read=read)
    count = sum(1 for _ in progress.each(Store.open(), pages, "Purging"))
    text = f"purged {counted(count, 'message')}"
    output.report({"recipient": name, "purged": count}, text, as_json=as_json)
