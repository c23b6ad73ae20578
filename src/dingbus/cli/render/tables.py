"""Tables that fit the terminal, or 80 columns when there is none."""

from collections.abc import Collection, Iterable, Sequence

from dingbus.model.text import safe_line


def show(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, wrap: Collection[str] = ()
) -> None:
    """Only the columns named in `wrap` give way, so ids are never broken. No rows, no table."""
    # Slow to import, and the same commands print no table with --json.
    from shutil import get_terminal_size

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, no_wrap=heading not in wrap, overflow="fold")
    for row in rows:
        # As Text, so that nothing in a cell is read as markup.
        table.add_row(*(Text("\n".join(map(safe_line, _lines(cell)))) for cell in row))
    if table.row_count:
        console = Console(width=get_terminal_size().columns, highlight=False)
        with console.capture() as captured:
            console.print(table)
        for line in captured.get().splitlines():
            print(line.rstrip())


def _lines(cell: object) -> list[str]:
    """A list is a cell of several lines."""
    return [str(each) for each in cell] if isinstance(cell, list) else [str(cell)]
