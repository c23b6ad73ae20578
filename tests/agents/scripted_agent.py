"""An agent that speaks the Agent Client Protocol without its SDK, and asks the mock model.

Usage: scripted_agent.py MODEL_URL [QUIRK...]. It keeps its conversations in its folder.
"""

import json
import os
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

URL, *QUIRKS = sys.argv[1:]


class Refusal(Exception):
    pass


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(session, kind, **fields):
    news = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=news)


def say(session, text):
    for piece in (text[:3], text[3:]):
        update(session, "agent_message_chunk", content={"type": "text", "text": piece})


def ask_model(history):
    connection = HTTPConnection(URL.removeprefix("http://"))
    connection.request("POST", "/", json.dumps({"tools": [{"name": "sh"}], "messages": history}))
    response = connection.getresponse()
    if response.status != 200:
        raise Refusal(-32603, json.load(response)["error"]["message"])
    events = [json.loads(line[5:]) for line in response if line.startswith(b"data:")]
    return next(each["delta"] for each in events if each["type"] == "content_block_delta")


def run_if_allowed(session, command):
    say(session, "Let me see.")
    update(session, "tool_call", toolCallId="1", title=command)
    kinds = ["allow_always", "reject_always"]
    kinds += [] if "offers-only-always" in QUIRKS else ["allow_once", "reject_once"]
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    request = {"sessionId": session, "toolCall": {"toolCallId": "1"}, "options": options}
    send(id="may-i", method="session/request_permission", params=request)
    outcome = json.loads(input())["result"]["outcome"]
    if outcome.get("optionId", "").startswith("allow"):
        subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, start_new_session=True)
    return outcome.get("optionId", outcome["outcome"])


def prompt(session, text):
    file = Path(f"{session}.json")
    history = [*json.loads(file.read_text()), {"role": "user", "content": text}]
    while "text" not in (delta := ask_model(history)):
        outcome = run_if_allowed(session, json.loads(delta["partial_json"])["command"])
        history += [{"role": "assistant"}, {"role": "user", "content": outcome}]
    say(session, delta["text"])
    file.write_text(json.dumps([*history, {"role": "assistant", "content": delta["text"]}]))
    return {"stopReason": "max_tokens" if "runs-out" in QUIRKS else "end_turn"}


def answer(method, given):
    if method == "initialize":
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": "forgets" not in QUIRKS}}
    if "logged-out" in QUIRKS:
        raise Refusal(-32000, "Authentication required")
    session = given.get("sessionId") or os.urandom(4).hex()
    if method == "session/new":
        Path(f"{session}.json").write_text("[]")
        return {"sessionId": session}
    if not Path(f"{session}.json").exists():
        raise Refusal(-32002, "No such session")
    if method == "session/load":
        say(session, "An earlier answer.")
        return {}
    return prompt(session, given["prompt"][0]["text"])


for line in sys.stdin:
    request = json.loads(line)
    try:
        send(id=request["id"], result=answer(request["method"], request["params"]))
    except Refusal as refusal:
        send(id=request["id"], error=dict(zip(("code", "message"), refusal.args, strict=True)))
