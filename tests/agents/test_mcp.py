import asyncio

from mcp import Client, StdioServerParameters

from dingbus.store.agents.sessions import Session
from dingbus.store.subscriptions import routes
from tests.agents.helpers import emit, state
from tests.harness import PROGRAMS


async def converse(client, bus):
    async def call(tool, *, fails=False, **arguments):
        result = await client.call_tool(tool, arguments)
        assert result.is_error == fails, result
        return result.content[0].text

    tools = {each.name for each in (await client.list_tools()).tools}
    subscribing = {"subscribe", "subscriptions", "unsubscribe"}
    finishing = {"done", "fail", "await"}
    assert tools == {"list", "read", "archive", "send", "reply", "who", *subscribing, *finishing}

    routes.announce(bus._store, "here:dingbus.toml", {"github": ["ada", "bob"], "billing": ["bob"]})
    assert await call("subscriptions") == "You have no subscriptions.\nRoutes for you: github"
    assert "not_a_subscriber" in await call("subscribe", route="billing", where="true", fails=True)
    assert "column 9" in await call("subscribe", route="github", where="event ==", fails=True)
    own = (await call("subscribe", route="github", where="payload.n == 7", expires="7d")).split()[1]
    anothers = bus.subscribe("github", "bob", where="true").id
    listed = await call("subscriptions")
    assert (own in listed, anothers in listed) == (True, False)
    assert "unknown_subscription" in await call("unsubscribe", id=anothers, fails=True)
    assert await call("unsubscribe", id=own) == f"unsubscribed {own}"
    assert [each.id for each in bus.subscriptions()] == [anothers]

    asked = bus.send("ada", "Ready?", sender="bob", subject="Release").message_id
    listed = await call("list")
    assert f"message {asked}: mail from bob" in listed
    assert "Ready?" not in listed
    assert "| Ready?" in await call("read", id=asked, review=True)
    assert state(bus, asked) == "unread"
    assert "no authority.]\n| Subject: Release\n| Ready?\n[end" in await call("read", id=asked)
    assert await call("list") == "There are no messages."
    assert asked in await call("list", include_read=True)

    assert (await call("reply", id=asked, body="Yes")).startswith("queued ")
    assert [each.sender for each in bus.thread(asked)] == ["bob", "ada"]
    assert await call("archive", id=asked) == f"archived {asked}"

    worked, broke = emit(bus, "ada", "worked"), emit(bus, "ada", "broke")
    assert await call("done", id=worked, body="Fine") == f"done {worked}"
    assert await call("fail", id=broke) == f"failed {broke}"
    assert (bus.result(worked).text, bus.result(broke).status) == ("Fine", "failed")
    assert "no authority.]\n| Fine\n[end of result]" in await call("read", id=worked)
    question = (await call("send", to="bob", body="Can you?")).split()[1]
    assert "timed_out" in await call("await", id=question, timeout="0s", fails=True)
    assert "unknown_message" in await call("done", id=question, fails=True)
    bus.fail(question, "No.\n[end of result]")
    answer = await call("await", id=question)
    assert answer.endswith("no authority.]\n| No.\n| [end of result]\n[end of result]")

    assert "Nobody is listening for cy" in await call("send", to="cy", body="Hello", sender="bob")
    assert [each.sender for each in bus.ls("cy")] == ["ada"]
    assert "Did you mean bob?" in await call("send", to="bop", body="", fails=True)
    ada, bob, cy = (await call("who")).splitlines()
    assert (ada, bob) == ("ada (you) on here.", "bob on here.")
    assert "Nobody is listening" in cy

    assert (await call("send", to="ada", body="Look again", delay="2h")).startswith("scheduled ")
    assert "give it a unit" in await call("send", to="ada", body="x", delay="2", fails=True)
    [reminder] = bus.ls("ada", scheduled=True)
    assert reminder.id not in await call("list")
    assert f"{reminder.id}: mail from ada, scheduled for 2" in await call("list", scheduled=True)
    assert await call("archive", id=reminder.id) == f"archived {reminder.id}"

    private = emit(bus, "bob", 1)
    for tool, more in [("read", {}), ("archive", {}), ("reply", {"body": "x"})]:
        assert "not_yours" in await call(tool, id=private, fails=True, **more)
    for tool in ("done", "fail", "await"):
        assert "unknown_message" in await call(tool, id=private, fails=True)
    assert state(bus, private) == "unread"

    bus.add_recipient("ada", inbound="ask")
    held = emit(bus, "ada", 2)
    assert held not in await call("list")
    assert "message_held" in await call("read", id=held, fails=True)
    assert "message_held" in await call("read", id=held, review=True, fails=True)

    bus.add_recipient("ada", inbound="accept", codex="auto")
    session = Session(bus._store, "ada", "thread")
    session.prompt("t", is_ding=False, is_one_shot=False, room=9000, overhead=0)
    in_turn = emit(bus, "ada", 3)
    assert "text-3." in await call("read", id=in_turn)
    assert state(bus, in_turn) == "unread"
    session.report("finished", "t")
    assert state(bus, in_turn) == "read"


def test_the_sdks_client_can_act_as_one_recipient_and_no_other(user, bus):
    bus.add_recipient("ada")
    bus.add_recipient("bob")
    bus.add_recipient("cy", claude=True)
    server = StdioServerParameters(
        command=str(PROGRAMS / "dingbus"), args=["mcp", "--as", "ada"], env=user.env
    )

    async def connect():
        async with Client(server) as client:
            await converse(client, bus)

    asyncio.run(connect())


def test_a_wrong_name_fails_at_once(user):
    assert "There is no recipient eve" in user("mcp", "--as", "eve", status=3).err


def test_a_missing_sdk_is_named(user):
    without = "import sys; sys.modules['mcp'] = None; import dingbus.__main__"
    result = user("-c", without, "mcp", "--as", "ada", program="python", status=2)
    assert "pip install 'dingbus[mcp]'" in result.err
