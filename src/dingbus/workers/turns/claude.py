"""A turn of Claude Code, with the permissions that its own settings give it."""

import json

from dingbus.workers.turns import headless
from dingbus.workers.turns.task import CannotResume, Task, TurnFailed, tell, tell_conversation


def take_turn(task: Task) -> str:
    conversation = ""
    result: headless.Event = {}

    def on_event(event: headless.Event) -> None:
        nonlocal conversation, result
        if event.get("subtype") == "init" and not conversation:
            tell_conversation(task, conversation := event["session_id"])
        elif event.get("type") == "result":
            result = event

    resume = [f"--resume={headless.checked(task.conversation)}"] if task.conversation else []
    command = ["claude", "--print", "--output-format=stream-json", "--verbose", *resume]
    finished = headless.run(command, task.prompt, on_event)
    if not result:
        raise headless.ended_early("claude", finished, has_begun=bool(conversation))
    for denial in result.get("permission_denials", ()):
        tell("denied", f"{denial['tool_name']} {json.dumps(denial['tool_input'])}")
    if result["is_error"]:  # Its subtype says "success" even after a model's error.
        cause = result.get("result") or "; ".join(result.get("errors", ())) or result["subtype"]
        raise (TurnFailed if conversation else CannotResume)(f"claude: {cause}")
    return str(result.get("result") or "")
