"""The shell examples of the pages that need more than a bus: agents, servers, other programs.

Each is run by a test that names it with `runs`, or has its reason in `ONLY_PARSED`.
A test's docstring says what stands in for something that a test cannot have.
"""

import json
import os
import re
import shutil
import sys
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from dingbus import Bus
from dingbus.model import sentence
from tests.agents.programs import Claude, Codex
from tests.deploy.shipped import PASSWORD_SETTINGS, PASSWORDS, ShippedRedis
from tests.harness import ROOT, ReplicatedRedis, free_port, json_lines, require, until
from tests.manual.reader import await_output, await_text, fill_in, find
from tests.runtime.test_service import command_of
from tests.test_docs import examples

ONLY_PARSED = {
    ("dashboard", "ssh -L"): "It needs another host.",
    ("deploy", "run --rm apply"): "It has only Compose's own commands, which need built images.",
}
RUN = []


def runs(page, *words):
    """Gives the test, as `scripts`, the examples that have these words."""
    RUN.extend((page, each) for each in words)
    return pytest.mark.parametrize("scripts", [(page, words)], indirect=True, ids=[page])


@pytest.fixture
def scripts(request):
    page, words = request.param
    return [find(page, each) for each in words]


def test_no_example_of_these_pages_is_left_out():
    named = [*RUN, *ONLY_PARSED]
    written = [each for page in dict(named) for each in examples(f"docs/{page}.md", "sh")]
    assert sorted(find(*each) for each in named) == sorted(written)


@runs("agents", "--as ada --dir", "dingbus thread", "connect codex", "connect pi", "read --review")
def test_agents_are_connected_and_their_mail_is_followed(reader, scratch, scripts):
    """The test writes the mail, and `codex` and `pi` are stand-ins: see tests/agents."""
    connect, look, to_codex, to_pi, fetch = scripts
    for program in ("codex", "pi"):
        reader.stand_in(program, f'echo "{program} in $PWD"')
    reader.types(connect)
    with Bus() as bus:
        asked = bus.send("bob", "What is 6 times 7?", sender="ada").message_id
        answer = bus.reply(asked, "42", sender="bob").message_id
        shown = reader.types(fill_in(look, {" ID": f" {asked}"})).out
        assert answer in shown
        assert "| 42" in reader.types(fill_in(fetch, {" ID": f" {answer}"})).out
        assert [each.event_id for each in bus.ls("ada", unread=True)] == ["a-17"]

    assert f"codex in {scratch}/agents/bob" in reader.types(to_codex).out
    assert "bob" in (scratch / ".codex/hooks.json").read_text()
    assert f"pi in {scratch}/agents/cy" in reader.types(to_pi).out
    assert (scratch / "agents/cy/.pi/extensions/dingbus.ts").exists()


@runs("agents", "mcp add")
def test_claude_code_and_codex_take_the_mcp_server(reader, model, scratch, scripts):
    for agent in (Claude("ada", None, model, scratch), Codex("bob", None, model, scratch)):
        reader.stand_in(agent.program, f'exec {agent.home}/{agent.name}-bin/{agent.program} "$@"')
    assert "does not provide" not in reader.types(*scripts).err
    projects = json.loads((scratch / "ada-config/.claude.json").read_text())["projects"]
    assert projects[str(reader.folder)]["mcpServers"]["dingbus"]["args"] == ["mcp", "--as", "ada"]
    assert "mcp --as bob" in reader("mcp", "get", "dingbus", program="codex").out


def open_pane(tmux, window, log):
    tmux.open(
        "agents", "-n", window, sys.executable, ROOT / "tests/agents/terminal_program.py", log
    )
    tmux.await_text("agents", "agent>")


@runs("agents", "--tmux")
def test_a_terminal_program_is_woken(reader, tmux, scripts):
    entered = reader.folder / "entered"
    open_pane(tmux, "cy", entered)
    reader.types(*scripts)
    reader("emit", "cy", "--source", "s", "--event-id", 1)
    assert await_text(entered) == sentence.announcing(1, "cy") + "\n"


def stand_in_for_compose(reader, url, primary=None):
    """Start what Compose would. tests/deploy/test_compose.py tries the real files."""
    shutil.copy(ROOT / ".env.example", reader.folder)
    shutil.copytree(ROOT / "deploy", reader.folder / "deploy")
    reader.env |= {"DINGBUS_URL": url, "DINGBUS_WEBHOOK_TOKEN": "token"}
    reader.home.mkdir()
    reader("apply", "-f", "deploy/config/dingbus.toml")
    reader.start_worker()
    kill = f'"compose kill server-1") kill -9 {primary} ;;' if primary else ""
    reader.stand_in(
        "docker",
        f"""case "$*" in
            "compose up -d --build") test -f .env ;;
            "compose exec worker "*) shift 3; exec "$@" ;;
            {kill}
            *) exit 1 ;;
        esac""",
    )


def await_bodies(reader, count=1):
    """A DING may come twice after a failover."""
    dings = reader.home / "ops.jsonl"
    until(lambda: len({each["id"] for each in json_lines(dings)}) == count)
    return sorted({each["body"] for each in json_lines(dings)})


@runs("deploy", "cp .env.example")
def test_the_first_machine_takes_an_event(reader, scripts):
    """Local processes stand in for the containers."""
    with ShippedRedis() as server:
        stand_in_for_compose(reader, server.url_of("admin"))
        assert "created" in reader.types(*scripts).out
        assert await_bodies(reader) == ["hello"]


@runs("replication", "kill server-1")
def test_the_replicated_bus_goes_on_without_its_primary(reader, scripts):
    """Local processes stand in for the containers."""
    with ReplicatedRedis() as servers:
        first = servers.servers[0]
        assert servers.primary is first
        stand_in_for_compose(reader, servers.url, first.process.pid)
        reader.types(*scripts)
        assert not first.is_up
        assert await_bodies(reader, 2) == ["hello", "still-here"]


@runs("deploy", "openssl req", "dingbus worker")
def test_a_native_worker_joins_with_the_certificate(reader, tmux, scripts):
    """Without sudo, so in a scratch folder and with no chown. The hub is localhost."""
    certify, join = scripts
    require(shutil.which("openssl"), "openssl")
    here = {"/etc/dingbus": reader.folder, "hub.example.org": "localhost"}
    reader.types(fill_in(certify, {**here, "sudo chown": ": chown", "sudo ": ""}))
    certificate = shutil.copy(reader.folder / "tls/redis.crt", reader.folder)
    port, entered = free_port(), reader.folder / "entered"
    open_pane(tmux, "janitor", entered)
    passwords = {f"{user.upper()}_PASSWORD": each for user, each in PASSWORDS.items()}
    with (
        ShippedRedis(
            *("--bind", "127.0.0.1", "--tls-port", port, "--tls-auth-clients", "no"),
            *("--tls-cert-file", certificate, "--tls-key-file", reader.folder / "tls/redis.key"),
        ) as hub,
        Bus(hub.url_of("admin")) as bus,
    ):
        worker = reader.leaves_running(fill_in(join, {"6380": port, **here, **passwords}))
        await_output(worker, " ready ")
        bus.emit("dev3.janitor", source="s", event_id="1")
        assert "1 unread message for dev3.janitor" in await_text(entered)


@runs("security", "start.sh")
def test_the_shipped_server_starts_without_docker(reader, scripts):
    """On a free port."""
    shutil.copytree(ROOT / "deploy", reader.folder / "deploy")
    port = free_port()
    values = {f"{name}=…": f"{name}={each}" for name, each in PASSWORD_SETTINGS.items()}
    values["--bind"] = f"--port {port} --bind"
    await_output(reader.leaves_running(fill_in(*scripts, values)), "Ready to accept")
    for user, status in (("admin", 0), ("client", 3)):
        url = f"redis://{user}:{PASSWORDS[user]}@127.0.0.1:{port}"
        reader("recipient", "add", user, env={"DINGBUS_URL": url}, status=status)


@runs("drop-folder", "echo")
def test_a_dropped_file_becomes_a_message(reader, scripts):
    """On a free port."""
    [declarations] = examples("docs/drop-folder.md", "toml")
    (reader.folder / "dingbus.toml").write_text(declarations)
    reader.types(fill_in(*scripts, {"--detach": f"--detach --port {free_port()}"}))
    until(lambda: f"drop_folder={reader.home}/inbox" in reader("logs").out)
    with Bus() as bus:
        [message] = until(lambda: bus.ls("ops"))
    assert message.subject == "backup is done"


@pytest.fixture
def ntfy():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            mock.got.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.got = []
        Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()


@runs("notifying", "--notify-env")
def test_a_person_is_told(reader, ntfy, scripts):
    """A mock of ntfy stands in for both services."""
    [urls] = re.findall("ALERT_URLS='(.*)'", *scripts)
    typed = reader.types(fill_in(*scripts, {urls: f"ntfy://127.0.0.1:{ntfy.server_port}/ops"}))
    assert "does not provide" not in typed.err
    [told] = until(lambda: ntfy.got)
    assert (told["topic"], told["title"]) == ("ops", "Can you hear me?")


@runs("operating", "redis-check-aof")
def test_zeros_after_a_power_cut_are_cut_off(reader, scripts):
    require(shutil.which("redis-check-aof"), "redis-check-aof")
    reader("recipient", "add", "ops")
    with Bus() as bus:
        bus.emit("ops", source="s", event_id="before")
    reader("down")
    [journal] = reader.home.glob("redis/appendonlydir/*.incr.aof")
    os.truncate(journal, journal.stat().st_size + 4096)
    assert "redis-check-aof" in reader("ls", status=None).err
    reader.types(f"cd {journal.parent}\n{scripts[0]}", stdin="y\n")
    assert reader("ls", "ops", "--json").json["event_id"] == "before"


@runs("operating", "--retain 30d", "--alert-after")
def test_inboxes_get_their_upkeep_and_alerts_their_transport(reader, server, bus, scripts):
    """A stand-in for `mail` keeps what it is given."""
    reader.env["DINGBUS_URL"] = server.url
    reader.stand_in("mail", 'echo "$* $(cat)" > mailed')
    for name in ("billing", "ops"):
        bus.add_recipient(name)
    bus.read(bus.emit("billing", source="s", event_id="recent").message_id)
    reader.types("".join(scripts))
    assert [each.event_id for each in bus.ls("billing")] == ["recent"]
    reader.start_worker()
    bus.emit("postmaster", "Help", source="s", event_id="1")
    assert re.match("-s dingbus ops@example.org .*Help", await_text(reader.folder / "mailed"))


@runs("service", "service install")
def test_a_service_is_installed_and_its_log_followed(reader, server, scripts):
    """The test starts the unit's command in place of systemd, on a free port."""
    for program in ("systemctl", "loginctl"):
        reader.stand_in(program, "true")
    [secrets] = examples("docs/service.md", "ini")
    (reader.folder / "secrets.env").write_text(re.sub('redis://[^"]+', server.url, secrets))
    (reader.folder / "dingbus.toml").write_text("[recipients.ops]\n")
    reader.env["XDG_CONFIG_HOME"] = str(reader.folder)
    port = free_port()
    shell = reader.leaves_running(fill_in(*scripts, {"--web": f"--web --web-port {port}"}))
    await_output(shell, "enable-linger")
    unit = reader.folder / "systemd/user/dingbus.service"
    reader.start("-i", *command_of(unit.read_text()), program="env")
    await_output(shell, f"url=http://127.0.0.1:{port}/")
    assert b"ops" in urllib.request.urlopen(f"http://127.0.0.1:{port}/").read()


@runs("spool", "--spool", "xargs")
def test_a_spooled_event_is_refused_and_sent_again(reader, server, bus, scripts):
    spool, resend = scripts
    reader.env["DINGBUS_URL"] = server.url
    reader.stand_in("check_dev3", "echo all well")
    server.kill()
    promised = json.loads(fill_in(spool.split("# ")[1], {", …": ""}))
    assert reader.types(spool).json.items() >= promised.items()

    server.start()
    reader("emit", "postmaster", "--source", "s", "--event-id", "drains-the-spool")
    [kept] = (reader.home / "spool/refused").glob("*.jsonl")
    bus.add_recipient("ops")
    reader.types(fill_in(resend, {"3f9c01d2a7be": kept.name.split("-")[0]}))
    assert [bus.read(each.id).body for each in bus.ls("ops")] == [b"all well\n"]
    assert list(kept.parent.iterdir()) == []
