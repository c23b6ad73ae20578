"""Reading `dingbus.toml`, with every mistake found in one pass and named by its key."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from dingbus.errors import InvalidInput
from dingbus.manifest import defaults
from dingbus.model.expectation import ExpectationOptions
from dingbus.model.names import check_name, check_source, nearest
from dingbus.model.recipient import RecipientOptions
from dingbus.model.route import Route, Token
from dingbus.model.source import SourceOptions
from dingbus.model.text import counted, safe_line
from dingbus.model.validation import listed, mistakes

_LARGEST_FILE_BYTES = 16 * 1024 * 1024
_SECTIONS: dict[str, tuple[type[BaseModel], Callable[[str], str]]] = {
    "recipients": (RecipientOptions, check_name),
    "sources": (SourceOptions, check_source),
    "expectations": (ExpectationOptions, check_name),
    "routes": (Route, check_name),
    "tokens": (Token, check_name),
}


@dataclass
class Manifest:
    path: Path
    recipients: dict[str, RecipientOptions] = field(default_factory=dict)
    sources: dict[str, SourceOptions] = field(default_factory=dict)
    expectations: dict[str, ExpectationOptions] = field(default_factory=dict)
    routes: dict[str, Route] = field(default_factory=dict)
    tokens: dict[str, Token] = field(default_factory=dict)

    @property
    def serves(self) -> bool:
        return bool(self.routes or self.tokens)

    @property
    def secret_variables(self) -> set[str]:
        holders: list[Route | Token] = [*self.routes.values(), *self.tokens.values()]
        names = {name for each in holders for name in each.secret_variables}
        for recipient in self.recipients.values():
            names.update(filter(None, [recipient.secret_env, recipient.notify_env]))
        return names


class Mistake(NamedTuple):
    key: str
    cause: str

    def __str__(self) -> str:
        return safe_line(f"{self.key}: {self.cause}") + ("" if self.cause.endswith("?") else ".")


class Reference(NamedTuple):
    """A recipient's name, and the key that holds it."""

    key: str
    name: str

    @property
    def is_supervisor(self) -> bool:
        """Then it need not exist, because postmaster stands in."""
        return self.key.endswith(".supervisor")


def load(path: Path | str) -> Manifest:
    """Raises InvalidInput with every mistake. Whether its recipients exist is not asked here."""
    return Reading(Path(path)).manifest()


class Reading:
    """What a file declares, what is wrong with it, and which recipients it names."""

    def __init__(self, path: Path) -> None:
        self.mistakes: list[Mistake] = []
        self.references: list[Reference] = []
        self.recipient_names: list[str] = []  # Those of tables with mistakes too.
        self._found = Manifest(path)
        document = self._plainly_spelled("", _parse(path))
        self._defaults: defaults.Table = {}
        self._read_defaults(document.pop("defaults", {}))
        for section, tables in document.items():
            if section not in _SECTIONS:
                near = nearest(section, [*_SECTIONS, "defaults"], 1)
                fix = f"did you mean {near[0]}?" if near else f"use {', '.join(_SECTIONS)}"
                self.mistakes.append(Mistake(_quoted(section), f"is not a known key; {fix}"))
            elif isinstance(tables, dict):
                self._read_section(section, tables)
            else:
                self.mistakes.append(Mistake(section, f"must be tables, as in [{section}.NAME]"))

    def manifest(self) -> Manifest:
        if not self.mistakes:
            return self._found
        heading = f"{self._found.path} has {counted(len(self.mistakes), 'mistake')}:"
        raise InvalidInput(
            "invalid_manifest",
            "\n  ".join([heading, *map(str, self.mistakes)]),
            mistakes=[{"key": key, "message": cause} for key, cause in self.mistakes],
        )

    def _read_defaults(self, table: object) -> None:
        if not isinstance(table, dict):
            self.mistakes.append(Mistake("defaults", "must be a table, as in [defaults]"))
            return
        table = self._plainly_spelled("defaults.", table)
        for option in filter(table.__contains__, defaults.OWN_KEYS):
            self.mistakes.append(Mistake(f"defaults.{option}", "belongs in each source's table"))
            del table[option]
        self.references += _references("defaults", table)
        count = len(self.mistakes)
        self._validated(SourceOptions, "defaults", defaults.STAND_IN | table)
        # Otherwise each source would repeat the mistake.
        self._defaults = table if len(self.mistakes) == count else {"to": defaults.STAND_IN["to"]}

    def _read_section(self, section: str, tables: dict[str, Any]) -> None:
        seen: dict[str, str] = {}
        for name, table in tables.items():
            key = f"{section}.{_quoted(name)}"
            try:
                _SECTIONS[section][1](name)
            except ValueError as error:
                self.mistakes.append(Mistake(key, str(error)))
            if section != "sources" and (twin := seen.setdefault(name.lower(), name)) != name:
                self.mistakes.append(Mistake(key, f"is also declared as {twin}; keep one"))
            if section == "recipients":
                self.recipient_names.append(name)
            if not isinstance(table, dict):
                self.mistakes.append(Mistake(key, f"must be a table, as in [{section}.NAME]"))
            elif options := self._read_table(section, key, table):
                getattr(self._found, section)[name] = options

    def _read_table(self, section: str, key: str, table: dict[str, Any]) -> BaseModel | None:
        table = self._plainly_spelled(f"{key}.", table)
        self.references += _references(key, table)
        table = defaults.applied(self._defaults, section, table)
        return self._validated(_SECTIONS[section][0], key, table)

    def _validated(
        self, model: type[BaseModel], key: str, table: dict[str, Any]
    ) -> BaseModel | None:
        if isinstance(folder := table.get("dir"), str) and not folder.startswith("~"):
            table["dir"] = str(self._found.path.parent / folder)
        try:
            return model.model_validate(table)
        except ValidationError as error:
            known = [each.alias or name for name, each in model.model_fields.items()]
            for option, cause in mistakes(error, known):
                if isinstance(table.get(option), dict) and "is not a known key" in cause:
                    # [recipients.dev3.janitor] is a table janitor inside a recipient dev3.
                    cause = cause.replace(";", " (a name with a dot needs quotes);", 1)
                self.mistakes.append(Mistake(f"{key}.{option}".rstrip("."), cause))
            return None

    def _plainly_spelled(self, prefix: str, table: dict[str, Any]) -> dict[str, Any]:
        """Keys may be typed as the flags are, or in another letter case."""
        plain: dict[str, Any] = {}
        for typed, value in table.items():
            if (key := typed.strip().lower().replace("-", "_")) in plain:
                self.mistakes.append(Mistake(prefix + key, "appears in two spellings; keep one"))
            plain[key] = value
        return plain


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE_BYTES + 1)
        if len(data) <= _LARGEST_FILE_BYTES:
            return tomllib.loads(data.decode("utf-8-sig"))
        cause = f"is over the limit of {_LARGEST_FILE_BYTES // 2**20} MiB. Split it."
    except OSError as error:
        cause = f"cannot be read: {error.strerror}. Name the file with -f."
    except UnicodeDecodeError:
        cause = "is not UTF-8. Save it as UTF-8."
    except (ValueError, RecursionError) as error:
        cause = f"is not valid TOML: {error}."
    raise InvalidInput("invalid_manifest", f"{path} {cause}")


def _references(key: str, table: dict[str, Any]) -> Iterator[Reference]:
    # From the table as typed, so that its other mistakes do not hide an unknown recipient.
    for option in ("to", "as", "recipient", "recipients", "supervisor"):
        names = listed(table.get(option))
        for name in names if isinstance(names, list) else []:
            if isinstance(name, str) and _is_name(name):
                yield Reference(f"{key}.{option}", name)
    rules = table.get("rules")
    for index, rule in enumerate(rules if isinstance(rules, list) else [rules]):
        if isinstance(rule, dict):
            yield from _references(f"{key}.rules.{index}", rule)


def _is_name(text: str) -> bool:
    try:
        return bool(check_name(text))
    except ValueError:
        return False


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)
