"""What click cannot parse by itself in `dingbus source add`."""

import click

from dingbus.cli import options


class DeclaresSource(options.TakesCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        own = _with_one_recipient_each(args[:split])
        # Asked first, or a forgotten `--` before `df -h` would print the help and exit 0.
        _, strays, _ = self.make_parser(ctx).parse_args(list(own))
        if strays and not ctx.resilient_parsing:
            ctx.fail(
                f"{strays[0]!r} is not expected here. "
                "Put NAME first, `--` before a command, and quotes around a value with spaces."
            )
        return super().parse_args(ctx, own + args[split:])


def _with_one_recipient_each(words: list[str]) -> list[str]:
    """`--to a b` is `--to a --to b`, once the source's name has been given."""
    if not words or words[0].startswith("-"):
        return words
    spread: list[str] = []
    for word in words:
        follows_recipient = spread[-2:-1] == ["--to"] or "".join(spread[-1:]).startswith("--to=")
        spread += ["--to", word] if follows_recipient and not word.startswith("-") else [word]
    return spread
