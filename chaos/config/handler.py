"""Runs inside the workers, and writes down each DING where no fault can take it back."""

import json
import os
import time

from dingbus import Message

# One write to a file in append mode, so that processes neither mix nor cut their lines.
_FILE = os.open("/dings/seen.jsonl", os.O_WRONLY | os.O_APPEND)


def record(message: Message) -> None:
    seen = [message.id, message.recipient, message.source, message.event_id, message.text]
    os.write(_FILE, json.dumps([*seen, time.time()]).encode() + b"\n")
