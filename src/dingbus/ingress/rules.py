"""What a route makes of a request: its events, through its rules, as envelopes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

from dingbus.errors import InvalidInput
from dingbus.ingress.matching import Matching
from dingbus.ingress.providers import PROVIDERS
from dingbus.ingress.providers.request import Event, Reading, Request
from dingbus.ingress.subscribers.audience import Audience
from dingbus.model import limits, templates
from dingbus.model.envelope import ValidEnvelope, validate
from dingbus.model.names import POSTMASTER, check_identifier
from dingbus.model.route import Route, Rule
from dingbus.model.subscription import Subscription
from dingbus.model.text import safe_line, shorten

_INSTEAD = {
    "subject": "the default subject was used",
    "body": "the default body was used",
    "supersede": "it supersedes nothing",
    "group": "it is in no group",
    "event_id": "the default event id was used",
}


@dataclass(slots=True)
class Routed:
    envelopes: list[ValidEnvelope] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    mismatches: list[str] = field(default_factory=list)  # Only from `rehearse`.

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
    name: str,
    route: Route,
    request: Request,
    reading: Reading,
    *,
    audience: Audience | None = None,
    file_name: str | None = None,
) -> Routed:
    """Every rule that matches applies; a recipient that several name gets the first one's.

    Subscriptions come after the rules.
    """
    routed, routings = Routed(warnings=list(reading.warnings)), []
    for number, event in enumerate(reading.events, 1):
        if file_name is not None:
            event.id = file_name if len(reading.events) == 1 else f"{file_name}#{number}"
        routings.append(
            _Routing(name, route, event, request.headers, routed, file_name is not None)
        )
    subscribed: Sequence[Sequence[Subscription]] = [()] * len(routings)
    if audience and route.subscribers:
        # An event that makes no message gives no warnings about its id.
        subscribed = audience.of([replace(each, routed=Routed()).event_id() for each in routings])
    for routing, subscriptions in zip(routings, subscribed, strict=True):
        standing = [each for each in subscriptions if audience and not audience.has_ended(each)]
        matching = Matching(route, routing.event, request.headers, standing)
        routed.envelopes += routing.envelopes(matching, audience)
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
    routed = apply(name, route, request, reading)
    for number, event in enumerate(reading.events, 1):
        which = f" on event {number}" if len(reading.events) > 1 else ""
        for table, cause in _mismatches(name, Matching(route, event, request.headers, ())):
            routed.mismatches.append(f"{table} does not match{which}. {cause}.")
    return routed


def _mismatches(name: str, matching: Matching) -> Iterator[tuple[str, str]]:
    if cause := matching.mismatch(matching.route):
        yield f"routes.{name}", cause
        return
    for index, rule in enumerate(matching.route.effective_rules):
        if cause := matching.mismatch(rule):
            yield f"routes.{name}.rules.{index} (to {', '.join(rule.to)})", cause


@dataclass(slots=True)
class _Routing:
    """One event on its way through one route."""

    name: str
    route: Route
    event: Event
    headers: dict[str, str]
    routed: Routed
    is_file: bool

    def envelopes(self, matching: Matching, audience: Audience | None) -> list[ValidEnvelope]:
        self._warn_of_no_type(matching)
        rules = matching.rules_for_which(matching.matches)
        possible = matching.rules_for_which(matching.might_match)
        doubts = [(name, rule.where) for rule in possible for name in rule.to]
        if audience and matching.subscriptions:
            met, unsure = audience.sort_out(matching)
            rules += [self.route.rule_for(each) for each in met]
            doubts += [(each.recipient, each.where) for each in unsure]
        served = {name.lower() for rule in rules for name in rule.to}
        # Those who get nothing, but might have if all of the event could have been read.
        undecided = {name: where for name, where in doubts if name.lower() not in served}
        if not (served or undecided):
            return []
        cause = matching.cause_of_doubt(list(undecided.values())) if undecided else ""
        if undecided:
            self.routed.warn(f"A rule could not read this event. {cause}")
        identity = self._identity()
        made: dict[str, ValidEnvelope] = {}
        for rule in rules:
            content = self._content(rule) if rule.to else {}
            for recipient in rule.to:
                if recipient.lower() not in made:
                    fields = {**content, **identity, "recipient": recipient}
                    made[recipient.lower()] = validate(fields)
        if undecided and POSTMASTER not in made:
            made[POSTMASTER] = validate(
                {**self._for_postmaster(list(undecided), cause), **identity}
            )
        return list(made.values())

    def _warn_of_no_type(self, matching: Matching) -> None:
        if not self.event.types and (
            self.route.needs_type
            or (any(rule.needs_type for rule in self.route.rules) and matching.matches(self.route))
        ):
            self.routed.warn("A rule asks for an event type, and this event names none.")

    def _for_postmaster(self, undecided: list[str], cause: str) -> dict[str, Any]:
        """The event itself and no mere alert, so that it is kept, and spooled like any other."""
        names = shorten(", ".join(undecided), limits.SUBJECT_CHARACTERS // 2)
        subject = f"Route {self.name} could not tell whether this is for {names}. {cause}"
        return {**self._content(Rule()), "recipient": POSTMASTER, "subject": _as_subject(subject)}

    def event_id(self) -> str | None:
        """None for an event that nothing tells from a new one."""
        templated = self._render("event_id", self.route.event_id)
        event_id = templated or self.event.id
        # A template without the status asks for one message, whatever the alert does later.
        if self.event.episode > 1 and (
            not templated or "payload.status" in templates.paths_in(str(self.route.event_id))
        ):
            event_id = f"{event_id}/{self.event.episode}"
        return _as_identifier(event_id) if event_id and event_id.strip() else None

    def _identity(self) -> dict[str, str]:
        event_id = self.event_id()
        if not event_id and (expected := PROVIDERS[self.route.kind].identity):
            self.routed.warn(f"Without {expected}, a repeat of this counts as a new event.")
        # A redelivery's bytes may differ, but a file's name is easily used twice by mistake.
        is_named_by_file = self.is_file and not self._render("event_id", self.route.event_id)
        return {
            "event_id": event_id or os.urandom(16).hex(),
            "on_conflict": "refuse" if is_named_by_file else "keep-first",
        }

    def _content(self, rule: Rule) -> dict[str, Any]:
        subject, body = self._render("subject", rule.subject), self._render("body", rule.body)
        if subject is None:
            subject = self.event.subject or f"Event on {self.name}"
        supersede = self._render("supersede", rule.supersede)
        group = self._render("group", rule.group)
        rare = {"delay": rule.delay, "at": rule.at, "group": group and _as_identifier(group)}
        return {
            **{key: value for key, value in rare.items() if value},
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
