"""`dingbus source import-crontab`"""

import sys
from pathlib import Path
from typing import BinaryIO

import click

from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.model.names import check_name
from dingbus.model.schedule import check_zone
from dingbus.model.text import counted
from dingbus.model.validation import checked

_IN_USE = Path("dingbus.toml")


@click.command("import-crontab")
@click.argument("file", metavar="FILE|-", type=click.File("rb"))
@click.option("--to", metavar="R", multiple=True, required=True, help="Who gets the jobs' output.")
@click.option("--tz", metavar="ZONE", help="Where CRON_TZ is not set.  [default: this machine's]")
@click.option(
    "--no-defaults", is_flag=True, help="No [defaults] table: to add to a file that is in use."
)
@options.json_flag
def import_crontab(
    file: BinaryIO, to: tuple[str, ...], tz: str | None, no_defaults: bool, as_json: bool
) -> None:
    """Print a crontab's jobs as sources for dingbus.toml. Changes nothing, and needs no bus.

    \b
    crontab -l | dingbus source import-crontab - --to ops > dingbus.toml
    """
    from dingbus.scheduler.crontab import jobs, syntax, toml

    path = Path(getattr(file, "name", ""))
    crontab = jobs.Crontab(
        syntax.lines_of(file.read(syntax.LARGEST_FILE_BYTES + 1)),
        to=[checked("--to", check_name, name) for name in to],
        zone=tz and checked("--tz", check_zone, tz),
        is_system=path == Path("/etc/crontab") or path.parent.name == "cron.d",
    )
    text = toml.written(crontab, has_defaults=not no_defaults)
    left_out = [each.to_json() for each in crontab.remarks if each.is_left_out]
    if as_json:
        warnings = [each.to_json() for each in crontab.remarks if not each.is_left_out]
        found = {"sources": list(crontab.jobs), "left_out": left_out, "warnings": warnings}
        output.json_line({**found, "toml": text})
        return
    if not no_defaults and _IN_USE.is_file() and _IN_USE.stat().st_size:
        output.warn(
            f"To add these to {_IN_USE}, give --no-defaults: [defaults] applies to all its sources."
        )
    sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the locale.
    for remark in crontab.remarks:
        output.warn(str(remark))
    output.note(
        f"{counted(len(crontab.jobs), 'job')} carried over, {counted(len(left_out), 'line')} left "
        "out. Nothing was changed: `dingbus apply` declares them, once their recipient exists "
        f"(`dingbus recipient add {to[0]}`). Then take them out of cron."
    )
