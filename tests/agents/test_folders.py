"""Which Claude Code sessions a recipient's hooks serve, shown with the program itself."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest

from dingbus.agents import folders
from dingbus.store.recipients import recipients
from tests.agents.helpers import emit, facts, state
from tests.agents.programs import Claude
from tests.harness import require


def git(folder, *arguments):
    identity = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com")
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def ada(user, tmux, model, scratch):
    """Connected in a repository that has a subfolder `sub` and a worktree `../linked`."""
    require(shutil.which("git"), "git")
    agent = Claude("ada", tmux, model, scratch)
    git(agent.folder, "init")
    git(agent.folder, "commit", "--allow-empty", "-m", "Begin")
    git(agent.folder, "worktree", "add", "../linked")
    (agent.folder / "sub").mkdir()
    (scratch / "linked" / "sub").mkdir()
    user("connect", "claude", "--as", "ada", "--dir", agent.folder)
    return agent


def shown_in(agent, folder, *flags):
    """What the model gets in one turn of a session that is started there."""
    agent.model.requests.clear()
    command = [*agent.command, "-p", "Good morning", *flags]
    subprocess.check_output(command, cwd=agent.folder / folder, stdin=subprocess.DEVNULL)
    return "".join(agent.model.requests)


def test_released_hooks_serve_no_subfolder_or_worktree(ada, user, bus):
    hook = [sys.executable, "-P", "-m", "dingbus", "hook", "claude", "--as", "ada"]
    released = "exec " + shlex.join([*hook, "--home", str(user.home)])
    [group] = json.loads((ada.folder / folders.SETTINGS).read_text())["hooks"]["SessionEnd"]
    assert group["hooks"][0]["command"] == released

    mail = emit(bus, "ada", 1)
    for place in (["sub"], ["../linked"], ["../linked/sub"], [".", "--worktree", "own"]):
        assert "on dingbus" not in shown_in(ada, *place)
    assert facts(bus, mail) == ["stored"]

    ada.model.command_for = lambda news: "cd sub" if "Good morning" in news else None
    assert "text-1." in shown_in(ada, ".")
    assert state(bus, mail) == "read"


@pytest.mark.parametrize("folder", ["sub", "../linked"])
def test_another_agent_there_gets_its_own_mail_alone(folder, ada, user, bus):
    user("connect", "claude", "--as", "bob", "--dir", ada.folder / folder)
    hers, his = emit(bus, "ada", "hers"), emit(bus, "bob", "his")
    shown = shown_in(ada, folder)
    assert "text-his." in shown
    assert "text-hers." not in shown
    assert (facts(bus, hers), state(bus, his)) == (["stored"], "read")


def test_a_copy_of_the_settings_in_a_worktree_is_no_connection(ada, user, bus, scratch):
    linked = scratch / "linked"
    shutil.copytree(ada.folder / ".claude", linked / ".claude")
    emit(bus, "ada", 1)
    assert "text-1." not in shown_in(ada, linked)
    user("connect", "claude", "--as", "ada", "--dir", linked, "--remove")
    assert recipients.get(bus._store, "ada").transport == "claude"

    warned = user("connect", "claude", "--as", "ada", "--dir", linked).err
    assert f"ada has hooks in {ada.folder} too" in warned
    assert "text-1." in shown_in(ada, linked)


def test_hooks_still_serve_a_moved_folder_and_a_file_of_the_users_choice(ada, bus, scratch):
    moved = ada.folder.rename(scratch / "moved")
    ada.folder = moved
    emit(bus, "ada", 1)
    assert "text-1." in shown_in(ada, ".")

    chosen = (moved / folders.SETTINGS).rename(scratch / "chosen.json")
    emit(bus, "ada", 2)
    assert "text-2." in shown_in(ada, "sub", "--settings", chosen)
