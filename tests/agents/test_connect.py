import json
import stat

import pytest

from dingbus import InvalidInput
from dingbus.agents import hook_file
from dingbus.agents.links import Link
from dingbus.store.recipients import recipients
from tests.agents.programs import Codex

THEIRS = {
    "model": "größer",
    "permissions": {"allow": ["Bash(ls:*)"]},
    "hooks": {
        "PreToolUse": [],
        "Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "say done"}]}],
    },
}


@pytest.mark.parametrize("program", ["claude", "codex"])
def test_connect_adds_its_hooks_once_and_remove_leaves_what_was_there(program, user, bus, tmp_path):
    file = Link(program, "ada", tmp_path).file
    real = tmp_path / "dotfile.json"
    real.write_text(json.dumps(THEIRS))
    real.chmod(0o640)
    file.parent.mkdir()
    file.symlink_to(real)

    printed = json.loads(user("connect", program, "--as", "ada", "--print").out)["hooks"]
    assert real.read_text() == json.dumps(THEIRS)
    assert recipients.find(bus._store, "ada") is None

    assert user("connect", program, "--as", "ada", "--json").json["outcome"] == "connected"
    stop = THEIRS["hooks"]["Stop"] + printed["Stop"]
    merged = {**THEIRS, "hooks": {"PreToolUse": [], **printed, "Stop": stop}}
    assert json.loads(real.read_text()) == merged
    assert file.is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    ada = recipients.get(bus._store, "ada")
    assert (ada.transport, ada.dir) == (program, str(tmp_path))

    written = real.stat()
    assert user("connect", program, "--as", "ADA").out.startswith("unchanged ")
    assert real.stat().st_mtime_ns == written.st_mtime_ns
    refused = user("connect", program, "--as", "bob", "--json", status=3)
    assert refused.json["error"] == "already_connected"

    assert user("connect", program, "--as", "ada", "--remove").out.startswith("removed ")
    assert json.loads(real.read_text()) == THEIRS
    assert recipients.get(bus._store, "ada").transport is None


def test_codex_agents_share_one_file_and_keep_their_places(bus, tmp_path):
    ada, bob = (Link("codex", name, tmp_path / f"{name}'s --dir") for name in ("ada", "bob"))
    assert ada.make(bus._store, {})
    assert bob.make(bus._store, {})
    assert not ada.make(bus._store, {})
    assert ada.remove(bus._store)
    assert not ada.remove(bus._store)
    behind_a_vacancy = {event: [{"hooks": []}, *own] for event, own in bob.hooks().items()}
    assert hook_file.read(bob.file) == {"hooks": behind_a_vacancy}
    assert ada.make(bus._store, {})
    assert hook_file.read(bob.file)["hooks"]["Stop"] == ada.hooks()["Stop"] + bob.hooks()["Stop"]
    assert ada.remove(bus._store)
    assert bob.remove(bus._store)
    assert hook_file.read(bob.file) == {}


def test_codex_goes_on_trusting_the_users_other_hooks(user, tmux, model, scratch):
    def says(word):
        return {"type": "command", "command": f"echo {word}"}

    codex = Codex("ada", tmux, model, scratch)
    connect = ("connect", "codex", "--as", "ada", "--dir", codex.folder)
    user(*connect)
    file = Link("codex", "ada", codex.folder).file
    document = json.loads(file.read_text())
    document["hooks"]["Stop"].append({"hooks": [says("later")]})
    document["hooks"]["SessionStart"][0]["hooks"].append(says("beside"))
    document["hooks"]["SessionStart"].append({"hooks": [says("behind")]})
    file.write_text(json.dumps(document))
    codex.start()
    theirs = {"echo later", "echo beside", "echo behind"}
    assert codex.trusted_hooks() > theirs

    assert user(*connect).out.startswith("unchanged ")
    user(*connect, "--remove")
    assert "dingbus hook codex" not in file.read_text()
    assert codex.trusted_hooks() == theirs
    user(*connect)
    assert codex.trusted_hooks() >= theirs


@pytest.mark.parametrize("program", ["claude", "codex"])
@pytest.mark.parametrize("flags", [("--exec", "cat"), ("--codex", "thread-1", "--json")])
def test_replacing_a_connected_agents_transport_says_so(program, flags, user, tmp_path):
    user("connect", program, "--as", "ada")
    assert user("recipient", "add", "ada", "--timeout", "5s").err == ""
    warned = user("recipient", "add", "ada", *flags).err
    assert f"connected to {program}, which is no longer woken: {flags[0][2:]} replaces" in warned
    assert f"`dingbus connect {program} --as ada --dir {tmp_path}`" in warned


def test_replacing_any_other_transport_says_so(user):
    assert user("recipient", "add", "ada", "--exec", "cat").err == ""
    assert user("recipient", "add", "ada", "--exec", "true").err == ""
    assert "claude replaces exec" in user("connect", "claude", "--as", "ada").err
    assert "connected to claude, which is no" in user("connect", "codex", "--as", "ada").err


@pytest.mark.parametrize(
    ("saved", "kept"),
    [
        (b"", {}),
        (b"\r\n", {}),
        (b'\xef\xbb\xbf{\r\n  "a": "\xc3\xa9"\r\n}\r\n\r\n', {"a": "é"}),
        (b'{"hooks": null, "a": "\\ud800"}', {"a": "\ud800"}),
    ],
)
def test_a_file_as_editors_save_it_is_merged(bus, tmp_path, saved, kept):
    link = Link("claude", "ada", tmp_path)
    link.file.parent.mkdir()
    link.file.write_bytes(saved)
    link.make(bus._store, {})
    assert json.loads(link.file.read_bytes()) == {**kept, "hooks": link.hooks()}


@pytest.mark.parametrize(
    "saved",
    [b'{"a": 1,}', b"// note\n{}", b"[]", b'{"hooks": {"Stop": {}}}', "{}".encode("utf-16")],
)
def test_a_file_that_cannot_be_understood_is_left_alone(bus, tmp_path, saved):
    link = Link("claude", "ada", tmp_path)
    link.file.parent.mkdir()
    link.file.write_bytes(saved)
    with pytest.raises(InvalidInput, match=r"settings\.local\.json was left as it is, because"):
        link.make(bus._store, {})
    assert link.file.read_bytes() == saved
    assert recipients.find(bus._store, "ada") is None


def test_a_capital_m_means_minutes_where_no_month_is_plausible(user):
    flags = ("--timeout", "5M", "--remind-after", "2M", "--mail-repeat-gap", "1M")
    ada = user("recipient", "add", "ada", *flags, "--json").json
    assert (ada["timeout"], ada["remind_after"], ada["mail_repeat_gap"]) == (300, 120, 60)
    user("recipient", "add", "ada", "--alert-after", "1M", status=2)


def test_a_slash_in_a_urls_password_is_named_and_the_password_is_not(user):
    refusal = user("recipient", "add", "ada", "--http", "http://ann:hunter/2@host/", status=2).err
    assert "percent-encode /" in refusal
    assert "hunter" not in refusal


def test_a_command_that_is_not_there_is_declared_with_a_warning(user):
    assert "no-such-handler" in user("recipient", "add", "ada", "--exec", "no-such-handler").err
