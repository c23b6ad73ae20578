"""What a route makes of a request: its events, through its rules, as envelopes. No I/O."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from hashlib import blake2b
from typing import Any

from dingbus.errors import InvalidInput
from dingbus.ingress.filters import is_subset
from dingbus.ingress.providers import PROVIDERS
from dingbus.ingress.providers.request import Event, Reading, Request
from dingbus.model import limits, templates
from dingbus.model.envelope import ValidEnvelope, validate
from dingbus.model.names import POSTMASTER, check_identifier
from dingbus.model.route import Route, Rule
from dingbus.model.text import safe_line, shorten

_INSTEAD = {
    "subject": "the default subject was used",
    "body": "the default body was used",
    "supersede": "it supersedes nothing",
    "event_id": "the default event id was used",
}
_UNCLEAR = "What the filter asks for may be in a file, a list, damaged JSON or an unclear field."


@dataclass(slots=True)
class Routed:
    envelopes: list[ValidEnvelope] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def read(route: Route, request: Request) -> Reading:
    """The events of an authentic request. Its form never costs it its place."""
    provider = PROVIDERS[route.kind]
    try:
        return provider.read(request)
    except InvalidInput as error:
        return provider.salvage(request, error)


def apply(
    name: str, route: Route, request: Request, reading: Reading, *, file_name: str | None = None
) -> Routed:
    """Every rule that matches applies; a recipient that several name gets the first one's."""
    routed = Routed(warnings=list(reading.warnings))
    for number, event in enumerate(reading.events, 1):
        if file_name is not None:
            event.id = file_name if len(reading.events) == 1 else f"{file_name}#{number}"
        routing = _Routing(name, route, event, request.headers, routed, file_name is not None)
        routed.envelopes += routing.envelopes()
    return routed


def rehearse(name: str, route: Route, request: Request, *, event_type: str | None) -> Routed:
    """`apply` for a payload that was saved without the headers that name and type it."""
    provider = PROVIDERS[route.kind]
    if event_type and provider.type_header:
        request.headers[provider.type_header] = event_type.partition(".")[0]
    reading = read(route, request)
    if reading.handshake is not None:
        reading.warnings.append(
            "This is the provider's check of the address, which is only answered."
        )
    if provider.type_header and provider.type_header not in request.headers:
        reading.warnings.append(
            "This provider puts the event type in a header. Give it as --event."
        )
    for event in reading.events:
        event.id = event.id or "(from the request)"
        event.types += (event_type,) if event_type else ()
    return apply(name, route, request, reading)


@dataclass(slots=True)
class _Routing:
    """One event on its way through one route."""

    name: str
    route: Route
    event: Event
    headers: dict[str, str]
    routed: Routed
    is_file: bool

    def envelopes(self) -> list[ValidEnvelope]:
        rules = self._rules_for_which(self._matches)
        undecided = self._undecided(rules)
        if not (rules or undecided):
            return []
        identity = self._identity()
        made: dict[str, ValidEnvelope] = {}
        for rule in rules:
            content = self._content(rule)
            for recipient in rule.to:
                if recipient.lower() not in made:
                    fields = {**content, **identity, "recipient": recipient}
                    made[recipient.lower()] = validate(fields)
        if undecided and POSTMASTER not in made:
            made[POSTMASTER] = validate({**self._for_postmaster(undecided), **identity})
        return list(made.values())

    def _rules_for_which(self, holds: Callable[[Rule], bool]) -> list[Rule]:
        return list(filter(holds, self.route.effective_rules)) if holds(self.route) else []

    def _matches(self, rule: Rule) -> bool:
        if rule.event and not self.event.types:
            self.routed.warn("A rule asks for an event type, and this event names none.")
        is_wanted = not rule.filter or is_subset(rule.filter, self.event.payload)
        return is_wanted and self._has_type(rule)

    def _has_type(self, rule: Rule) -> bool:
        types = self.event.types
        return not rule.event or any(fnmatchcase(t, glob) for glob in rule.event for t in types)

    def _might_match(self, rule: Rule) -> bool:
        """Whether nothing that could be read speaks against it."""
        payload = self.event.payload if isinstance(self.event.payload, dict) else {}
        unread = self.event.unread
        if (not unread or (payload and self.event.types)) and not self._has_type(rule):
            return False
        wanted = {key: value for key, value in rule.filter.items() if key in payload or not unread}
        return is_subset(wanted, payload, in_doubt=True)

    def _undecided(self, matching: list[Rule]) -> list[str]:
        """Those who get nothing, but might have if all of the event could have been read."""
        served = {name.lower() for rule in matching for name in rule.to}
        possible = (name for rule in self._rules_for_which(self._might_match) for name in rule.to)
        names = [name for name in dict.fromkeys(possible) if name.lower() not in served]
        if names:
            self.routed.warn(f"A rule could not read this event. {self.event.unread or _UNCLEAR}")
        return names

    def _for_postmaster(self, undecided: list[str]) -> dict[str, Any]:
        """The event itself and no mere alert, so that it is kept, and spooled like any other."""
        subject = (
            f"Route {self.name} could not tell whether this is for {', '.join(undecided)}. "
            f"{self.event.unread or _UNCLEAR}"
        )
        return {**self._content(Rule()), "recipient": POSTMASTER, "subject": _as_subject(subject)}

    def _identity(self) -> dict[str, str]:
        templated = self._render("event_id", self.route.event_id)
        event_id = templated or self.event.id
        # A template without the status asks for one message, whatever the alert does later.
        if self.event.episode > 1 and (
            not templated or "payload.status" in templates.paths_in(str(self.route.event_id))
        ):
            event_id = f"{event_id}/{self.event.episode}"
        if not (event_id and event_id.strip()):
            event_id = None
            if expected := PROVIDERS[self.route.kind].identity:
                self.routed.warn(f"Without {expected}, a repeat of this counts as a new event.")
        return {
            "event_id": _as_identifier(event_id) if event_id else os.urandom(16).hex(),
            # A redelivery's bytes may differ, but a file's name is easily used twice by mistake.
            "on_conflict": "refuse" if self.is_file and not templated else "keep-first",
        }

    def _content(self, rule: Rule) -> dict[str, Any]:
        subject, body = self._render("subject", rule.subject), self._render("body", rule.body)
        if subject is None:
            subject = self.event.subject or f"Event on {self.name}"
        supersede = self._render("supersede", rule.supersede)
        return {
            "source": self.route.source_for(self.name),
            "subject": _as_subject(subject),
            "body": self.event.body if body is None else body,
            "priority": rule.priority or "normal",
            "expires": rule.expires,
            "supersede": _as_identifier(supersede) if supersede else None,
            "no_wake": rule.no_wake,
        }

    def _render(self, key: str, template: str | None) -> str | None:
        if template is None:
            return None
        is_text = key in ("subject", "body")
        payload = self.event.payload
        if payload is None and self.event.unread:
            payload = templates.MISSING  # Or `{{payload}}` would put nothing in the body's place.
        try:
            text = templates.render(template, payload, self.headers, allow_empty=is_text)
        except templates.MissingPath as missing:
            self.routed.warn(f"{key}: {missing.args[0]} is not in this event, so {_INSTEAD[key]}.")
            return None
        except InvalidInput as error:
            self.routed.warn(f"{key}: {error.message} So {_INSTEAD[key]}.")
            return None
        if key == "body" and len(text.encode()) > limits.BODY_BYTES:
            self.routed.warn(f"body: the text is over the size limit, so {_INSTEAD[key]}.")
            return None
        return text


def _as_subject(text: str) -> str:
    opening = text[: 4 * limits.SUBJECT_CHARACTERS]
    return shorten(" ".join(opening.split()), limits.SUBJECT_CHARACTERS)


def _as_identifier(text: str) -> str:
    """A provider cannot be asked for a better id, so one that breaks the rules is digested."""
    try:
        return check_identifier(text)
    except ValueError:
        digest = blake2b(text.encode(errors="surrogateescape"), digest_size=16).hexdigest()
        return f"{safe_line(text[:64])}#{digest}"
