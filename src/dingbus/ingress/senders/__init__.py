"""One module for each kind of sender: how it proves itself, and which events a request holds."""

from collections.abc import Callable
from typing import NamedTuple

from dingbus.ingress.senders import (
    alertmanager,
    cloudevents,
    generic,
    github,
    gitlab,
    slack,
    standard,
    stripe,
)
from dingbus.ingress.senders.request import Reading, Request
from dingbus.ingress.standard_webhooks import key_of


class Sender(NamedTuple):
    # Whether the raw request was made with this secret. It may raise Unauthorized to say more.
    is_authentic: Callable[[Request, bytes], bool]
    read: Callable[[Request], Reading]
    proof: str  # What `is_authentic` looks for.
    identity: str | None = None  # Where the event id is, if this sender always gives one.
    type_header: str | None = None  # Where the event type is, if the body does not say.
    retries_429: bool = True
    check_secret: Callable[[bytes], object] = bytes  # Raises ValueError for an unusable one.
    # The headers that answer an OPTIONS request, given the requests allowed in a minute.
    consent: Callable[[Request, int | None], dict[str, str]] | None = None


_ALERTS = Sender(
    alertmanager.is_authentic,
    alertmanager.read,
    "Authorization or X-Grafana-Alerting-Signature",
    "each alert's fingerprint, startsAt and status",
    retries_429=False,
)

SENDERS = {
    "generic": Sender(generic.is_authentic, generic.read, "Authorization: Bearer"),
    "github": Sender(
        github.is_authentic,
        github.read,
        "X-Hub-Signature-256",
        "X-GitHub-Delivery",
        type_header="x-github-event",
    ),
    "gitlab": Sender(gitlab.is_authentic, gitlab.read, "X-Gitlab-Token or webhook-signature"),
    "stripe": Sender(stripe.is_authentic, stripe.read, "Stripe-Signature", "the body's id"),
    "slack": Sender(slack.is_authentic, slack.read, "X-Slack-Signature"),
    "alertmanager": _ALERTS,
    "grafana": _ALERTS,
    "standard": Sender(
        standard.is_authentic,
        standard.read,
        "webhook-signature",
        "webhook-id",
        check_secret=key_of,
    ),
    "cloudevents": Sender(
        cloudevents.is_authentic,
        cloudevents.read,
        "Authorization: Bearer or ?access_token=",
        "each event's source and id",
        consent=cloudevents.consent,
    ),
}
