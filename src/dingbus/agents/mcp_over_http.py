"""The MCP server behind the ingress's `/mcp`. It keeps no session, so any server can answer."""

import asyncio
from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from starlette.responses import Response
from starlette.types import Message, Scope

from dingbus.errors import InvalidInput, TryAgain
from dingbus.model import limits
from dingbus.operations.guests import Guest
from dingbus.store.backend.async_store import AsyncStore

if TYPE_CHECKING:
    from mcp.server import MCPServer

_SECONDS_FOR_A_REQUEST = 70  # No tool takes as long.


def load_tools() -> ModuleType:
    try:
        return import_module("dingbus.agents.tools")
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] != "mcp":
            raise
        raise InvalidInput(
            "extra_missing", "MCP needs its SDK: pip install 'dingbus[mcp]'."
        ) from None


async def answer(store: AsyncStore, guest: Guest, scope: Scope, body: bytes) -> Response:
    server = await asyncio.to_thread(_server_for, store, guest)  # The first takes a second.
    from mcp.server.transport_security import TransportSecuritySettings

    # No page in a browser has the token, so the Host may be whatever a proxy makes it.
    server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=limits.BODY_BYTES,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    manager = server.session_manager  # A new one, which runs once.
    incoming: asyncio.Queue[Message] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body, "more_body": False})
    response = Response()

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            response.status_code, response.raw_headers = message["status"], message["headers"]
        else:
            response.body = bytes(response.body) + message.get("body", b"")

    try:
        async with asyncio.timeout(_SECONDS_FOR_A_REQUEST), manager.run():
            await manager.handle_request(scope, incoming.get, send)
    except TimeoutError:
        raise TryAgain("interrupted", "This server holds no MCP request open that long.") from None
    return response


@lru_cache(256)
def _server_for(store: AsyncStore, guest: Guest) -> "MCPServer[Any]":
    server: MCPServer[Any] = load_tools().server_for(store, guest)
    return server
