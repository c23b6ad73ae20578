"""The far ends of the exec and HTTP transports. Each hands its DINGs to the usual handler."""

import json
import os

from benchmarks.ledger import see

PIPE = "dings"


def _see_ding(text):
    ding = json.loads(text)
    see(ding["event_id"], ding["body"])


async def web_app(scope, receive, send):
    body, request = b"", {"more_body": True}
    while request.get("more_body"):
        request = await receive()
        body += request["body"]
    _see_ding(body)
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})


if __name__ == "__main__":
    # Also open for writing, so that the pipe does not end with each command.
    with os.fdopen(os.open(PIPE, os.O_RDWR), "rb") as lines:
        for line in lines:
            _see_ding(line)
