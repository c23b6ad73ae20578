"""A turn of any agent that speaks the Agent Client Protocol. It is lent no files or terminals."""

import asyncio
import json
import os
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection

from dingbus.model import limits
from dingbus.workers.turns.task import CannotResume, Task, TurnFailed, tell, tell_conversation

_NOT_LOGGED_IN, _OVER_QUOTA, _OVERLOADED = -32000, -32003, -32004
_SECONDS_BETWEEN_LOOKS = 0.5


class _Client:
    def __init__(self, allows: bool) -> None:
        self._allows = allows
        self._titles: dict[str, str] = {}  # A request may name its tool call only by its id.
        self._is_text_over = False
        self.last_text = ""

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if isinstance(update, schema.ToolCallStart | schema.ToolCallProgress) and update.title:
            self._titles[update.tool_call_id] = update.title
        if isinstance(update, schema.ToolCallStart):
            self._is_text_over = True
        elif isinstance(update, schema.AgentMessageChunk) and update.content.type == "text":
            earlier = "" if self._is_text_over else self.last_text
            self.last_text = (earlier + update.content.text)[: limits.OUTPUT_BYTES]
            self._is_text_over = False

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        # Never "always": the agent would keep that answer for its user's own sessions too.
        offered = {each.kind: each.option_id for each in options}
        is_granted = self._allows and "allow_once" in offered
        title = tool_call.title or self._titles.get(tool_call.tool_call_id, "a tool")
        details = f" {json.dumps(tool_call.raw_input)}" if tool_call.raw_input else ""
        tell("permitted" if is_granted else "denied", title + details)
        choice = offered.get("allow_once" if is_granted else "reject_once")
        return schema.RequestPermissionResponse(
            outcome=schema.DeniedOutcome()
            if choice is None
            else schema.AllowedOutcome(option_id=choice)
        )


def take_turn(task: Task) -> str:
    return asyncio.run(_run(task))


async def _run(task: Task) -> str:
    client = _Client(task.allows)
    spawned = acp.spawn_agent_process(
        cast(acp.Client, client), "/bin/sh", "-c", task.command, env=os.environ
    )
    async with spawned as (agent, process):
        turn = asyncio.create_task(_converse(agent, client, task))
        # Something that a dead agent left running may hold its output open.
        while process.returncode is None and not turn.done():
            await asyncio.wait([turn], timeout=_SECONDS_BETWEEN_LOOKS)
        try:
            return await asyncio.wait_for(turn, _SECONDS_BETWEEN_LOOKS)
        except acp.RequestError as error:
            raise TurnFailed(_in_words(error)) from None
        except (ConnectionError, TimeoutError):
            pass
    raise TurnFailed(f"the agent ended before its turn did, with status {process.returncode}")


async def _converse(agent: ClientSideConnection, client: _Client, task: Task) -> str:
    offer = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
    if conversation := task.conversation:
        await _resume(agent, offer.agent_capabilities or schema.AgentCapabilities(), conversation)
    else:
        conversation = (await agent.new_session(cwd=str(Path.cwd()), mcp_servers=[])).session_id
    tell_conversation(task, conversation)
    client.last_text = ""  # A load replays the earlier turns.
    text = schema.TextContentBlock(text=task.prompt)
    reply = await agent.prompt(session_id=conversation, prompt=[text])
    if reply.stop_reason != "end_turn":
        raise TurnFailed(f"the agent stopped its turn: {reply.stop_reason}")
    return client.last_text


async def _resume(
    agent: ClientSideConnection, can: schema.AgentCapabilities, conversation: str
) -> None:
    can_resume = can.session_capabilities and can.session_capabilities.resume is not None
    if not (can_resume or can.load_session):
        raise CannotResume("this agent resumes no conversations")
    take_up = agent.resume_session if can_resume else agent.load_session
    try:
        await take_up(session_id=conversation, cwd=str(Path.cwd()), mcp_servers=[])
    except acp.RequestError as error:
        if error.code in (_NOT_LOGGED_IN, _OVER_QUOTA, _OVERLOADED):
            raise
        raise CannotResume(_in_words(error)) from None


def _in_words(error: acp.RequestError) -> str:
    cause = "the agent is not logged in" if error.code == _NOT_LOGGED_IN else "the agent says"
    return f"{cause}: {error}" + (f" {json.dumps(error.data)}" if error.data else "")
