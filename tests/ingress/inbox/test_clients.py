"""The server as others' clients meet it: schemathesis, and the MCP SDK's."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.harness import PROGRAMS

# Fixed, so that requests reach past the 404, and none waits.
SETTINGS = """
[parameters]
"path.id" = "{}"
"body.to" = "ada"
[[operations]]
include-path = "/v1/inbox/next"
parameters = {{ "body.wait" = 0 }}
"""


def test_the_server_keeps_to_its_openapi_document(api):
    document = api.get("free", "/v1/openapi.json").json
    assert len(document["paths"]) == 12
    api.bus.emit_many({"recipient": "free", "source": "s", "event_id": str(n)} for n in range(5))
    own = api.bus.send("free", "Hello", sender="ada", wait=0).message_id
    (api.user.folder / "schemathesis.toml").write_text(SETTINGS.format(own))
    api.user(
        *("run", f"{api.url}/v1/openapi.json", "--header", "Authorization: Bearer free"),
        *("--seed", 1, "--max-examples", 15, "--phases", "coverage,fuzzing"),
        # No schema can say which texts are durations, names or times.
        *("--exclude-checks", "positive_data_acceptance", "--generation-database", "none"),
        program=PROGRAMS / "schemathesis",
    )


async def converse(client, bus, mode):
    async def call(tool, *, fails=False, **arguments):
        result = await client.call_tool(tool, arguments)
        assert result.is_error == fails, result
        return result.content[0].text

    assert {"list", "send", "done"} <= {each.name for each in (await client.list_tools()).tools}
    asked = bus.send("con", f"Ready, {mode}?", sender="ada", wait=0).message_id
    assert asked in await call("list")
    assert f"| Ready, {mode}?" in await call("read", id=asked)
    assert (await call("reply", id=asked, body=f"Yes, {mode}")).startswith("queued ")
    assert bus.result(asked).text == f"Yes, {mode}"

    private = bus.emit("secret-bob", source="s", event_id=mode).message_id
    for tool in ("read", "archive", "reply", "done", "fail", "await"):
        more = {"body": "x"} if tool == "reply" else {}
        answers = {await call(tool, id=each, fails=True, **more) for each in (private, "0" * 13)}
        assert len(answers) == 1
    assert await call("who") == "ada\npicky\nfull"
    assert "token_not_allowed" in await call("send", to="secret-bob", body="x", fails=True)
    assert "no such route" in await call("subscribe", route="any", where="true", fails=True)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_sdks_client_acts_as_the_tokens_recipient(api, mode):
    async def connect():
        headers = {"Authorization": "Bearer con", "Host": "bus.example.org"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"{api.url}/mcp", http_client=http), mode=mode) as client,
        ):
            await converse(client, api.bus, mode)

    asyncio.run(connect())
