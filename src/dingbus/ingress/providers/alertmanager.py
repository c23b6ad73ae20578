"""Alertmanager and Grafana. A request repeats a whole group, so each alert is its own event."""

from typing import Any

from dingbus.ingress.providers.request import (
    Event,
    Reading,
    Request,
    headline,
    json_object,
    malformed,
    present,
    text_at,
)
from dingbus.ingress.providers.signatures import digest, has_token, is_fresh, same_hex
from dingbus.model.documents import as_json

# Rules can read these of the group's keys as if they were the alert's own.
_SHARED = (
    "receiver", "externalURL", "groupKey", "groupLabels", "commonLabels", "commonAnnotations",
    "orgId", "title", "message",
)  # fmt: skip


def is_authentic(request: Request, secret: bytes) -> bool:
    if has_token(request, secret):
        return True
    timestamp = request.headers.get("x-grafana-alerting-timestamp")
    expected = digest(secret, request.body, prefix="" if timestamp is None else f"{timestamp}:")
    given = request.headers.get("x-grafana-alerting-signature", "")
    return same_hex(given, expected) and (timestamp is None or is_fresh(timestamp))


def read(request: Request) -> Reading:
    group = json_object(request.body)
    alerts = group.get("alerts")
    if not isinstance(alerts, list) or not all(isinstance(alert, dict) for alert in alerts):
        raise malformed(
            "The body has no list of `alerts`. For a payload of your own, use a generic route."
        )
    shared = {key: group[key] for key in _SHARED if key in group}
    reading = Reading([_event(alert, shared) for alert in alerts])
    if (left_out := text_at(group, "truncatedAlerts")) not in ("", "0"):
        reading.warnings.append(
            f"The provider left out {left_out} of the group's alerts. Set its max_alerts to 0."
        )
    return reading


def _event(alert: dict[str, Any], shared: dict[str, Any]) -> Event:
    identity = [text_at(alert, key) for key in ("fingerprint", "startsAt", "status")]
    status, instance = identity[-1], text_at(alert, "labels.instance")
    subject = headline(
        status and f"[{status}]",
        text_at(alert, "labels.alertname"),
        instance and f"on {instance}",
        detail=text_at(alert, "annotations.summary", "annotations.description"),
    )
    event_id = "/".join(identity) if all(identity) else None
    return Event({**shared, **alert}, as_json(alert), event_id, present(status), subject)
