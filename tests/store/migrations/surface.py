"""Prints all that the installed dingbus offers to programs, one thing on a line."""

import dataclasses
import inspect

import click

import dingbus
import dingbus.errors
from dingbus.cli.main import dingbus as root


def in_python(name, offered):
    yield name
    if dataclasses.is_dataclass(offered):
        yield from (f"{name} field {n} {f.name}" for n, f in enumerate(dataclasses.fields(offered)))
    if inspect.isclass(offered):
        yield from (f"{name} is a {base.__name__}" for base in offered.__mro__)
        for member, value in vars(offered).items():
            if not member.startswith("_") or member == "__init__":
                yield from in_python(f"{name}.{member}", value)
    elif inspect.isfunction(offered):
        for place, each in enumerate(inspect.signature(offered).parameters.values()):
            where = "keyword" if each.kind is each.KEYWORD_ONLY else place
            default = "" if each.default is each.empty else f"={each.default!r}"
            yield f"{name}({each.name}, {where})"  # It may gain a default, and never lose one.
            yield f"{name}({each.name}{default}, {where})"


def in_commands(name, command, context):
    yield name
    for each in command.params:
        if isinstance(each, click.Option):
            yield from (f"{name} {flag}" for flag in (*each.opts, *each.secondary_opts))
    if isinstance(command, click.Group):
        for child in {*command.list_commands(context), *(["hook"] if command is root else [])}:
            yield from in_commands(f"{name} {child}", command.get_command(context, child), context)


if __name__ == "__main__":
    errors = [
        name
        for name, each in vars(dingbus.errors).items()
        if inspect.isclass(each) and issubclass(each, Exception)
    ]
    for module, names in ((dingbus, dingbus.__all__), (dingbus.errors, errors)):
        for name in names:
            print(*in_python(f"{module.__name__}.{name}", getattr(module, name)), sep="\n")
    print(*in_commands("dingbus", root, click.Context(root)), sep="\n")
