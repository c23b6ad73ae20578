"""Whether the commands and handlers that a file names are there. None is run or imported."""

import ast
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from dingbus import settings
from dingbus.manifest.manifest import Mistake
from dingbus.model.recipient import RecipientOptions
from dingbus.model.source import SourceOptions
from dingbus.runtime import programs
from dingbus.workers.turns.readiness import cannot_start


def warnings(section: str, name: str, options: RecipientOptions | SourceOptions) -> Iterator[str]:
    """For a worker that is started here, as this process was."""
    if options.host and options.host != settings.host():
        return
    place = programs.HERE
    if isinstance(options, SourceOptions):
        place = programs.Place.of(options.dir, options.env)
    checks: dict[str, Callable[[str], str | None]] = {
        "exec": programs.cannot_start,
        "command": lambda command: programs.cannot_start(command, place),
        "call": missing_handler,
        "notify_env": _cannot_notify,
        "codex": lambda _: programs.cannot_start(["codex"]),
    }
    for option, check in checks.items():
        if (value := getattr(options, option, None)) and (cause := check(value)):
            yield str(Mistake(f"{section}.{name}.{option}", cause))
    if isinstance(options, RecipientOptions) and options.acp and (cause := cannot_start(options)):
        yield str(Mistake(f"{section}.{name}.acp", cause))


def _cannot_notify(variable: str) -> str | None:
    if not find_spec("apprise"):
        return "needs Apprise: pip install 'dingbus[notify]'"
    if not os.environ.get(variable, "").strip():
        return f"{variable} is not set here; the worker needs it, with one or more Apprise URLs"
    return None


def missing_handler(path: str) -> str | None:
    module, _, function = path.partition(":")
    if (spec := _find(module)) is None:
        return f"there is no module {module} in this folder or in dingbus's Python environment"
    if not (spec.origin or "").endswith(".py"):
        return None
    try:
        tree = ast.parse(Path(str(spec.origin)).read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        return f"{spec.origin} cannot be imported: {error}"
    name, bound = function.partition(".")[0], set(_bound_names(tree))
    may_be_submodule = spec.submodule_search_locations and _find(f"{module}.{name}")
    if bound & {name, "*", "__getattr__"} or may_be_submodule:
        return None
    return f"{spec.origin} defines no {name}"


def _find(module: str) -> ModuleSpec | None:
    """Step by step, because `find_spec` would import the packages on the way."""
    if module in sys.modules:
        return sys.modules[module].__spec__
    package, _, name = module.rpartition(".")
    if not package:
        return find_spec(name) or PathFinder.find_spec(name, [str(Path.cwd())])
    folders = (parent := _find(package)) and parent.submodule_search_locations
    return PathFinder.find_spec(name, list(folders)) if folders else None


def _bound_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.alias):
            yield getattr(node, "asname", None) or node.name.partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
