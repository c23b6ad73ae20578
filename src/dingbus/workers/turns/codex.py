"""A turn of Codex, in the sandbox that its own settings give it. It never asks for permission."""

from dingbus.workers.turns import headless
from dingbus.workers.turns.task import Busy, Task, TurnFailed, tell_conversation


def take_turn(task: Task) -> str:
    latest: dict[str, headless.Event] = {}
    answer = ""

    def on_event(event: headless.Event) -> None:
        nonlocal answer
        latest[kind := event.get("type", "")] = event
        if kind == "thread.started":
            tell_conversation(task, event["thread_id"])
        elif kind == "item.completed" and event["item"]["type"] == "agent_message":
            answer = event["item"]["text"]

    resume = ["resume", "--", headless.checked(task.conversation)] if task.conversation else []
    command = ["codex", "exec", "--json", "--skip-git-repo-check", *resume, "-"]
    finished = headless.run(command, task.prompt, on_event)
    if failed := latest.get("turn.failed"):  # An event of the type "error" comes in good turns too.
        raise TurnFailed(f"codex: {failed['error']['message']}")
    if "thread.started" not in latest and "active writer" in finished.error_tail:
        raise Busy("another Codex has its conversation open")
    if "turn.completed" not in latest:
        raise headless.ended_early("codex", finished, has_begun="thread.started" in latest)
    return answer
