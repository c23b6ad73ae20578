"""The OpenAPI document. A test holds the server to it."""

from functools import cache
from importlib.metadata import version
from typing import Any

from dingbus.ingress.inbox.endpoints import ENDPOINTS, Endpoint
from dingbus.model.message import STATES
from dingbus.store import keys

Schema = dict[str, Any]

_TEXT, _WHOLE, _FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
_TIME = {**_TEXT, "format": "date-time"}
_ID = {**_TEXT, "pattern": f"^[0-9a-f]{{{keys.ID_LENGTH}}}$"}
_BODY = {"body": _TEXT, "body_base64": {**_TEXT, "description": "If the body is not UTF-8."}}
_DELIVERY = {"enum": ["queued", "attempted", "delivered", "failed"]}

_REFUSALS = {
    400: "The request is invalid.",
    401: "The token is missing or unknown.",
    403: "The token may not do this, or the message is held.",
    404: "This recipient has no such message.",
    409: "The key or event id was used with other content.",
    413: "The body is too large.",
    415: "The Content-Encoding is unknown.",
    422: "The message's state or the recipient does not allow it.",
    429: "A limit holds for now. See Retry-After.",
    503: "Redis is away or full. See Retry-After.",
}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(always: Schema, **sometimes: Schema) -> Schema:
    return {"type": "object", "properties": always | sometimes, "required": list(always)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _schemas() -> dict[str, Schema]:
    message = {
        "id": _ID,
        **dict.fromkeys(["recipient", "source", "event_id", "subject"], _TEXT),
        "kind": {"enum": ["event", "mail", "alert"]},
        **dict.fromkeys(["sender", "group"], _or_null(_TEXT)),
        "state": {"enum": STATES},
        "delivery": _DELIVERY,
        **dict.fromkeys(["attempts", "size"], _WHOLE),
        "priority": {"enum": ["low", "normal", "high"]},
        "thread": _ID,
        "created_at": _TIME,
        **dict.fromkeys(["appears_at", "expires_at"], _or_null(_TIME)),
        "result": _or_null(_named("Result")),
    }
    identity = dict.fromkeys(["recipient", "source", "event_id"], _TEXT)
    outcome = {"enum": ["created", "deduplicated", "spooled", "done"]}
    fact = _object({"what": _TEXT, "at": _TIME, "detail": _TEXT})
    return {
        "Message": _object(
            message,
            **_BODY,
            truncated=_FLAG,
            history=_list(fact),
            waits_for=_or_null(_TEXT),
            waits_until=_or_null(_TIME),
            waits_behind=_or_null(_ID),
        ),
        "Messages": _object({"messages": _list(_named("Message"))}),
        "Result": _object({"status": {"enum": ["done", "failed"]}, "at": _TIME}, **_BODY),
        "Receipt": _object(
            {"outcome": outcome, **identity},
            message_id=_or_null(_ID),
            accepted_at=_or_null(_TIME),
            warnings=_list(_TEXT),
            state={"enum": [*STATES, "purged"]},
            delivery=_or_null(_DELIVERY),
            result=_named("Result"),
        ),
        "Receipts": _object({"receipts": _list(_named("Receipt"))}),
        "Envelope": _object(identity, subject=_TEXT, body={}),
        "Refusal": _object({"error": _TEXT, "message": _TEXT}),
    }


def _operation(name: str, summary: str, status: int, answer: str) -> Schema:
    refusals = {
        str(code): {"description": why, **_json(_named("Refusal"))}
        for code, why in _REFUSALS.items()
    }
    answered = {str(status): {"description": answer, **_json(_named(answer))}}
    return {"operationId": name, "summary": summary, "responses": answered | refusals}


def _described(endpoint: Endpoint) -> Schema:
    name = endpoint.path.rpartition("/")[2].replace("{id}", "trace")
    described = _operation(name, endpoint.summary, endpoint.status, endpoint.answer)
    form = endpoint.form.model_json_schema()
    fields = form["properties"]
    in_path = {"name": "id", "in": "path", "required": True, "schema": _ID}
    described["parameters"] = [in_path] if "{id}" in endpoint.path else []
    if endpoint.method == "GET":
        in_query = [{"name": key, "in": "query", "schema": each} for key, each in fields.items()]
        described["parameters"] += in_query
        return described
    required = form.get("required", ())
    for key in fields.keys() - required:
        if key == "body":
            fields[key].pop("$ref", None)  # Any value.
        elif "anyOf" not in fields[key]:
            about = {word: fields[key].pop(word, None) for word in ("description", "default")}
            fields[key] = _or_null(fields[key]) | {k: v for k, v in about.items() if v is not None}
    form.pop("$defs", None)
    return described | {"requestBody": {"required": bool(required), **_json(form)}}


@cache
def document() -> Schema:
    paths = {each.path: {each.method.lower(): _described(each)} for each in ENDPOINTS}
    envelopes = {"anyOf": [_named("Envelope"), _list(_named("Envelope"))]}
    events = _operation("emit", "Store events. The token must list its sources.", 202, "Receipts")
    paths["/v1/events"] = {"post": events | {"requestBody": {"required": True, **_json(envelopes)}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "dingbus", "version": version("dingbus")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": _schemas(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
