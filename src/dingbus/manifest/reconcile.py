"""Making the bus match a file. Each change is one write, so applying again finishes the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from dingbus import settings
from dingbus.errors import Refused
from dingbus.manifest import runnable
from dingbus.manifest.manifest import Reading
from dingbus.manifest.references import check_against
from dingbus.model.declaration import Declaration, Differences, differences
from dingbus.model.names import POSTMASTER
from dingbus.model.recipient import Recipient, RecipientOptions
from dingbus.model.recipient_warnings import transport_warnings
from dingbus.model.source import Source
from dingbus.store.backend import server
from dingbus.store.backend.store import Store
from dingbus.store.delivery import delivery
from dingbus.store.expectations import declarations as expectations
from dingbus.store.maintenance import sweep
from dingbus.store.recipients import host_name, recipients
from dingbus.store.sources import declarations, sources
from dingbus.store.subscriptions import routes

Kind = Literal["recipient", "source", "expectation"]


@dataclass(frozen=True)
class Change:
    """`adopted`: it matches already, and is this file's to prune from now on."""

    outcome: Literal["created", "changed", "adopted", "retired", "removed"]
    kind: Kind
    name: str
    make: Callable[[], object]
    differences: Differences = field(default_factory=dict)
    after: Declaration | None = None

    def to_json(self) -> dict[str, Any]:
        identity = {"outcome": self.outcome, "kind": self.kind, "name": self.name}
        return {**identity, "changes": self.differences}


class Plan:
    """What it takes to make the bus match a file. Working that out changes nothing there."""

    def __init__(self, store: Store, path: Path, *, prune: bool = False) -> None:
        reading = Reading(path)
        self._store = store
        host_name.recall(store)
        self._file = settings.name_of_file(path)
        exists = not server.is_missing(store)
        self._recipients = {each.key: each for each in recipients.declared(store)} if exists else {}
        self._sources = {each.name: each for each in sources.declared(store)} if exists else {}
        self._expected = {each.key: each for each in expectations.declared(store)} if exists else {}

        named = set(map(str.lower, reading.recipient_names))
        dropped = [
            each.name
            for key, each in self._recipients.items()
            if each.declared_in == self._file
            and key not in {*named, POSTMASTER}
            and each.status != "retired"
        ]
        staying = {each.name for each in self._recipients.values()} - set(dropped if prune else ())
        retired = {key: r.name for key, r in self._recipients.items() if r.status == "retired"}
        self.manifest, self.warnings = check_against(reading, staying, retired)
        named |= {each.name.lower() for each in reading.references if not each.is_supervisor}
        self.retired = [name for key, name in retired.items() if key in named]
        self.changes = [*self._recipient_changes(), *self._source_changes()]
        self.changes += self._expectation_changes()
        self.warnings += self._not_runnable()
        removals = list(self._removals(dropped))
        if prune:
            self.changes += removals
        else:
            self.warnings += [
                f"{each.kind} {each.name} is no longer in {path}; see `dingbus apply --prune`."
                for each in removals
            ]

    def refuse_retired(self) -> None:
        if self.retired:
            raise Refused("recipient_retired", self.retirement_notice(), recipients=self.retired)

    def retirement_notice(self) -> str:
        return (
            f"{self.manifest.path} names retired recipients: {', '.join(self.retired)}. "
            "Take them out of it, or bring each back with `dingbus recipient restore NAME`."
        )

    def carry_out(self, on_change: Callable[[Change], None]) -> None:
        server.prepare(self._store)
        # First, so that no command of this file ever inherits one.
        delivery.declare_secret_variables(self._store, sorted(self.manifest.secret_variables))
        for change in self.changes:
            change.make()
            on_change(change)
            self.warnings += _remember_pane(change)
        subscribers = {name: each.subscribers for name, each in self.manifest.routes.items()}
        routes.announce(self._store, self._file, subscribers)
        sweep.finish(self._store)

    def _not_runnable(self) -> Iterator[str]:
        """Only of what changes, since the worker may well run in another folder."""
        for change in self.changes:
            if isinstance(change.after, Recipient | Source):
                yield from runnable.warnings(f"{change.kind}s", change.name, change.after)

    def _recipient_changes(self) -> Iterator[Change]:
        for name, declared in self.manifest.recipients.items():
            before = self._recipients.get(name.lower())
            if before and before.status == "retired":
                continue
            options = declared.model_dump(exclude=_left_alone(before, declared))
            if "timeout" in options.keys() - declared.model_fields_set:
                options["timeout"] = None  # Its default depends on the rest.
            after = (before or Recipient(name=name, host=settings.host())).changed(options)
            if before and before.connected_program:
                self.warnings += transport_warnings(before, after)
            make = partial(recipients.add, self._store, name, options, declared_in=self._file)
            yield from self._change("recipient", before, after, make)

    def _source_changes(self) -> Iterator[Change]:
        for name, options in self.manifest.sources.items():
            before = self._sources.get(name)
            after = declarations.redeclared(before, name, options, self._file)
            make = partial(declarations.declare, self._store, name, options, declared_in=self._file)
            yield from self._change("source", before, after, make)

    def _expectation_changes(self) -> Iterator[Change]:
        for name, options in self.manifest.expectations.items():
            before = self._expected.get(name.lower())
            after = expectations.redeclared(before, name, options, self._file)
            make = partial(expectations.declare, self._store, name, options, declared_in=self._file)
            yield from self._change("expectation", before, after, make)

    def _change(
        self,
        kind: Kind,
        before: Declaration | None,
        after: Declaration,
        make: Callable[[], object],
    ) -> Iterator[Change]:
        if not before:
            yield Change("created", kind, after.name, make, after=after)
        elif found := differences(before, after):
            yield Change("changed", kind, after.name, make, found, after)
        elif before.declared_in != self._file:
            yield Change("adopted", kind, after.name, make)

    def _removals(self, dropped: list[str]) -> Iterator[Change]:
        kept = set(map(str.lower, self.manifest.expectations))
        for key, expected in self._expected.items():
            if expected.declared_in == self._file and key not in kept:
                remove = partial(expectations.remove, self._store, key)
                yield Change("removed", "expectation", expected.name, remove)
        # Sources go before recipients, or one could still fire at a retired recipient.
        for name, source in self._sources.items():
            if source.declared_in == self._file and name not in self.manifest.sources:
                forget = partial(declarations.remove, self._store, name)
                yield Change("removed", "source", name, forget)
        for name in dropped:
            retire = partial(recipients.retire, self._store, name)
            yield Change("retired", "recipient", name, retire)


def _remember_pane(change: Change) -> list[str]:
    after = change.after
    is_new = change.outcome == "created" or change.differences.keys() & {"tmux", "host"}
    if not (is_new and isinstance(after, Recipient) and after.tmux):
        return []
    from dingbus.workers.terminal import pane_address

    return pane_address.declare(after) if after.host == settings.host() else []


def _left_alone(current: Recipient | None, declared: RecipientOptions) -> set[str]:
    """The options that keep their value, and not their default, when a file leaves them out."""
    kept = {"host"}
    if current and (program := current.connected_program):
        # `dingbus connect` set these, and the next `up` must not cut the agent off.
        kept |= {"dir", "on_resume"} | (set() if declared.transport else {program})
        if current.starts_agent and not declared.transport:
            kept |= {"when_away", "concurrency", "timeout"}
    return kept - declared.model_fields_set
