"""The entry points: the table of commands, and the one place where errors become exits."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from dingbus.cli import garbage
from dingbus.errors import DingbusError, InvalidInput

with garbage.not_collected():
    import click

    from dingbus import files
    from dingbus.cli.render import output

# Each module is imported only when one of its commands runs, so `emit` stays quick to start.
_SECTIONS = {
    "Setting up": {
        "connect": "agents",
        "recipient": "recipients",
        "source": "sources",
        "expect": "expect",
        **dict.fromkeys(["apply", "check"], "apply"),
        "route": "routes",
        "wakes": "wakes",
    },
    "Running": {**dict.fromkeys(["up", "down"], "up"), "service": "service", "web": "web"},
    "Sending": {"emit": "emit", "send": "mail", "reply": "mail", "await": "results"},
    "Working through an inbox": {
        **dict.fromkeys(["wait", "read", "archive"], "inbox"),
        **dict.fromkeys(["next", "extend", "release"], "leases"),
        **dict.fromkeys(["done", "fail"], "results"),
    },
    "Following webhooks": dict.fromkeys(
        ["subscribe", "subscriptions", "unsubscribe"], "subscriptions"
    ),
    "Seeing what happened": {
        **dict.fromkeys(["status", "doctor"], "health"),
        **dict.fromkeys(["ls", "tail"], "finding"),
        **dict.fromkeys(["trace", "thread"], "inbox"),
        "logs": "logs",
    },
    "Mending": {
        **dict.fromkeys(["retry", "withdraw", "approve", "decline"], "inbox"),
        "replay": "finding",
    },
    "Keeping": {"purge": "purge", "export": "backup", "import": "backup"},
    "One role by itself": {"worker": "run", "scheduler": "run", "serve": "routes", "mcp": "agents"},
}
_UNLISTED = {"hook": "hook"}
_MODULES = {
    name: module for section in (*_SECTIONS.values(), _UNLISTED) for name, module in section.items()
}
# These run for every event or prompt, and leave no thread, file or exit handler to see to.
_SHORT = ("emit", "ls", "hook")
_HELP = {"help_option_names": ["-h", "--help"]}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in _MODULES if name not in _UNLISTED]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, _load(name).get_short_help_str(64)) for name in names])


def _load(name: str) -> click.Command:
    with garbage.not_collected():
        module = import_module(f"dingbus.cli.commands.{_MODULES[name]}")
    commands = (each for each in vars(module).values() if isinstance(each, click.Command))
    return next(command for command in commands if command.name == name)


@click.group(cls=_Commands)
@click.version_option(package_name="dingbus")
def dingbus() -> None:
    """Turn each outside event into exactly one inbox item, and wake its owner."""


def main() -> NoReturn:
    _run(dingbus, "dingbus", is_short=len(sys.argv) > 1 and sys.argv[1] in _SHORT)


def emit_main() -> NoReturn:
    _run(_load("emit"), "emit", is_short=True)


def _run(command: click.Command, name: str, *, is_short: bool) -> NoReturn:
    # A timer may start us with these closed.
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    sys.unraisablehook = _keep_ctrl_c
    try:
        status = command.main(prog_name=name, standalone_mode=False, **_HELP)  # type: ignore[call-overload]
        sys.stdout.flush()
        if is_short:
            sys.stderr.flush()
            os._exit(status or 0)  # Without freeing each object first.
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        hint = f" See `{context.command_path} --help`." if context else ""
        status = _refuse(InvalidInput("invalid_input", error.format_message() + hint))
    except DingbusError as error:
        status = _refuse(error)
    except (click.Abort, KeyboardInterrupt):
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = output.PIPE_CLOSED
    except SystemExit as error:  # click's 1 for a closed pipe has other meanings here.
        status = output.PIPE_CLOSED if error.code == 1 else error.code
    except OSError as error:
        status = _refuse(InvalidInput("file_error", f"{files.describe(error)}."))
    sys.exit(status)


def _keep_ctrl_c(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finalizer, and a wait would then go on."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(130)
    sys.__unraisablehook__(unraisable)


def _refuse(error: DingbusError) -> int:
    arguments = sys.argv[1:]
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    output.refusal(error, as_json="--json" in own)
    return error.exit_status
