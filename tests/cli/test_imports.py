"""A short command spends most of its time on imports, so these must stay few.

To see who asks for a module, run the command with PYTHONPROFILEIMPORTTIME=1.
"""

import json
import os
import sys
from importlib.metadata import packages_distributions

import pytest

from tests.harness import RedisServer, User, free_port

LIBRARIES = set(packages_distributions()) - {"dingbus"}
SLOW_STANDARD_MODULES = {
    "asyncio", "concurrent.futures", "difflib", "email", "encodings.idna", "http",
    "importlib.metadata", "importlib.resources", "logging", "multiprocessing", "ssl",
    "subprocess", "tempfile", "tomllib", "zoneinfo",
}  # fmt: skip


@pytest.fixture(params=["url", "private server"])
def someone(request, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("CLAUDE", "CODEX"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / ".codex"))
    if request.param == "private server":
        yield request.getfixturevalue("newcomer")
        return
    port = free_port()
    url = f"redis://127.0.0.1:{port}/1"
    with RedisServer(port=port, bind="127.0.0.1"), User(tmp_path, DINGBUS_URL=url) as user:
        yield user


def imports(user, program, *arguments, **options):
    traced = user(*arguments, program=program, env={"PYTHONPROFILEIMPORTTIME": "1"}, **options)
    assert "dingbus hook:" not in traced.err  # A hook that fails also exits with 0.
    found = {line.rpartition("|")[2].strip() for line in traced.err.splitlines()}
    assert "click" in found
    assert not [module for module in found if module.startswith("dingbus") and "replica" in module]
    return found


def avoidable(user, libraries):
    """The slow modules, but for those that these libraries import themselves."""
    needed = imports(user, sys.executable, "-c", f"import {libraries}")
    return (LIBRARIES | SLOW_STANDARD_MODULES) - needed


def test_emit_imports_only_the_parser_the_validator_and_the_protocol(someone):
    someone("recipient", "add", "ann")
    slow = avoidable(someone, "click, hiredis, pydantic_core")
    event = ["ann", "--source", "ci", "--event-id", 17]
    assert not slow & imports(someone, "emit", *event, stdin="done")
    assert not slow & imports(someone, "dingbus", "emit", *event, "--spool", "--json", stdin="done")


def test_a_listing_for_programs_imports_no_validator(someone):
    someone("recipient", "add", "ann")
    someone("emit", "ann", "--source", "ci", "--event-id", 17)
    slow = avoidable(someone, "click, hiredis")
    assert not slow & imports(someone, "dingbus", "ls", "ann", "--json")


@pytest.mark.parametrize("program", ["claude", "codex"])
def test_no_hook_imports_a_validator(someone, program):
    connected = someone("connect", program, "--as", "ann", "--json").json
    hooks = json.loads((someone.folder / connected["settings"]).read_text())["hooks"]
    someone("emit", "ann", "--source", "ci", "--event-id", 17)
    slow = avoidable(someone, "click, hiredis")
    for name, [group] in hooks.items():
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(someone.folder)}
        # Only at the start does mail wait, so that a waiting hook ends.
        for hook in group["hooks"] if name == "SessionStart" else group["hooks"][:1]:
            options = {"stdin": json.dumps(event), "status": 2 if "asyncRewake" in hook else 0}
            assert not slow & imports(someone, "sh", "-c", hook["command"], **options), name
