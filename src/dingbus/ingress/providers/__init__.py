"""One module for each kind of provider: how it proves itself, and which events a request holds."""

from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple

from dingbus.errors import InvalidInput
from dingbus.ingress.providers import (
    alertmanager,
    cloudevents,
    generic,
    github,
    gitlab,
    slack,
    standard,
    stripe,
)
from dingbus.ingress.providers.request import Reading, Request, present
from dingbus.model.standard_webhooks import key_of


def _never(request: Request) -> bool:
    return False


class Provider(NamedTuple):
    # Whether the raw request was made with this secret. It may raise Unauthorized to say more.
    is_authentic: Callable[[Request, bytes], bool]
    read: Callable[[Request], Reading]
    proof: str  # What `is_authentic` looks for.
    identity: str | None = None  # Where the event id is, if this provider always gives one.
    type_header: str | None = None  # Where the event type is, if the body does not say.
    id_headers: tuple[str, ...] = ()  # They name the event even if the body cannot be read.
    has_id_in_body: bool = False  # So that equal bodies are one event.
    signs_body: bool = True
    # What makes it try again later. With None nothing does, so its excess is kept for it.
    busy_status: int | None = 429
    has_episodes: bool = False  # An alert's id comes again after its resolution, as a new event.
    is_probe: Callable[[Request], bool] = _never  # It needs no proof, and gets an empty 200.
    shows_reply: Callable[[Request], bool] = _never  # To a person, so success is an empty 200.
    check_secret: Callable[[bytes], object] = bytes  # Raises ValueError for an unusable one.
    # The headers that answer an OPTIONS request, given the requests allowed in a minute.
    consent: Callable[[Request, int | None], dict[str, str]] | None = None

    def salvage(self, request: Request, error: InvalidInput) -> Reading:
        """One event for a request that `read` refused, with the body as it came."""
        event_id = next(filter(None, map(request.headers.get, self.id_headers)), None)
        if self.has_id_in_body:
            event_id = blake2b(request.body, digest_size=16).hexdigest()
        event = generic.event_in(request, event_id)
        event.types = present(request.headers.get(self.type_header or "", ""))
        event.unread = error.message
        return Reading([event], [f"{error.message} It is stored as it came."])


_ALERTS = Provider(
    alertmanager.is_authentic,
    alertmanager.read,
    "Authorization or X-Grafana-Alerting-Signature",
    "each alert's fingerprint, startsAt and status",
    busy_status=503,
    has_episodes=True,
)

PROVIDERS = {
    "generic": Provider(
        generic.is_authentic,
        generic.read,
        "Authorization: Bearer",
        id_headers=("idempotency-key",),
        signs_body=False,
    ),
    "github": Provider(
        github.is_authentic,
        github.read,
        "X-Hub-Signature-256",
        "X-GitHub-Delivery",
        type_header="x-github-event",
        id_headers=("x-github-delivery",),
        busy_status=None,
    ),
    "gitlab": Provider(
        gitlab.is_authentic,
        gitlab.read,
        "X-Gitlab-Token or webhook-signature",
        id_headers=("webhook-id", "idempotency-key"),
        busy_status=None,
    ),
    "stripe": Provider(
        stripe.is_authentic, stripe.read, "Stripe-Signature", "the body's id", has_id_in_body=True
    ),
    "slack": Provider(
        slack.is_authentic,
        slack.read,
        "X-Slack-Signature",
        has_id_in_body=True,
        busy_status=None,
        is_probe=slack.is_probe,
        shows_reply=slack.shows_reply,
    ),
    "alertmanager": _ALERTS,
    "grafana": _ALERTS._replace(busy_status=None),
    "standard": Provider(
        standard.is_authentic,
        standard.read,
        "webhook-signature",
        "webhook-id",
        id_headers=("webhook-id", "svix-id"),
        check_secret=key_of,
    ),
    "cloudevents": Provider(
        cloudevents.is_authentic,
        cloudevents.read,
        "Authorization: Bearer or ?access_token=",
        "each event's source and id",
        signs_body=False,
        consent=cloudevents.consent,
    ),
}
