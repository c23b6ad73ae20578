"""The real tmux, Claude Code and Codex, each with a scratch home and nothing of ours."""

import json
import os
import shlex
import signal
import subprocess
from importlib.util import find_spec
from pathlib import Path

import psutil

from tests.harness import ROOT, is_running, kill_tree, require, until


class Tmux:
    """A server on a socket in `folder`. A worker finds it through TMUX_TMPDIR."""

    def __init__(self, folder):
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMUX_TMPDIR": str(folder)}

    def __call__(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, *map(str, arguments)]
        return subprocess.check_output(command, env=self.env, text=True)

    def open(self, session, *command, folder="/"):
        self("new-session", "-d", "-s", session, "-x", 100, "-y", 30, "-c", folder, *command)

    def screen(self, session):
        return self("capture-pane", "-p", "-J", "-t", f"={session}:")

    def await_text(self, session, text):
        until(lambda: text in self.screen(session), pause=0.1)

    def keys(self, session, *keys):
        self("send-keys", "-t", f"={session}:", *keys)

    def pid(self, session):
        return int(self("display", "-p", "-t", f"={session}:", "#{pane_pid}"))

    def __enter__(self):
        self.open("keeps-the-server", "cat")
        self._server = int(self("display", "-p", "#{pid}"))
        return self

    def __exit__(self, *_):
        for session in self("list-sessions", "-F", "#{session_name}").split():
            print(self.screen(session).rstrip())
        kill_tree(self._server)


class Agent:
    """A terminal program in a tmux session of its name."""

    def __init__(self, name, tmux, model, scratch):
        self.name, self.tmux, self.model, self.home = name, tmux, model, scratch
        self.folder = scratch / name
        self.folder.mkdir()

    def start(self, *arguments):
        self.tmux.open(self.name, *self.command, *arguments, folder=self.folder)
        self.pid = self.tmux.pid(self.name)

    def type(self, text):
        self.tmux.keys(self.name, "-l", text)
        self.tmux.await_text(self.name, text)

    def say(self, text):
        self.type(text)
        self.tmux.keys(self.name, "Enter")

    def crash(self):
        kill_tree(self.pid)
        self._await_end()

    def _await_end(self):
        until(lambda: not is_running(self.pid))
        until(lambda: self.name not in self.tmux("list-sessions", "-F", "#S").split())

    def _put_on_path(self):
        """For a worker, which passes on nothing of its own but the mark of a started turn."""
        launcher = self.home / f"{self.name}-bin" / self.program
        launcher.parent.mkdir()
        mark = "${DINGBUS_STARTED:+DINGBUS_STARTED=$DINGBUS_STARTED}"
        launcher.write_text(f'#!/bin/sh\nexec env -i {mark} {shlex.join(self.command[2:])} "$@"\n')
        launcher.chmod(0o755)
        self.worker_env = {"PATH": f"{launcher.parent}:{os.environ['PATH']}"}

    def _alone(self, package, program, **env):
        spec = require(find_spec(package), package)
        path = Path(spec.submodule_search_locations[0], program)
        env |= {"HOME": self.home, "PATH": "/usr/bin:/bin", "TERM": "xterm-256color"}
        if "PYTHONPATH" in os.environ:  # So that the hooks run the code under test.
            env["PYTHONPATH"] = os.environ["PYTHONPATH"]
        return ["env", "-i", *(f"{name}={value}" for name, value in env.items()), str(path)]


class Claude(Agent):
    program = "claude"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        config = self.home / f"{self.name}-config"
        config.mkdir()
        self.command = self._alone(
            "claude_agent_sdk",
            "_bundled/claude",
            ANTHROPIC_BASE_URL=self.model.url,
            ANTHROPIC_AUTH_TOKEN="dummy",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1,
            CLAUDE_CONFIG_DIR=config,
            CLAUDE_CODE_TMPDIR=config,
        )
        trusted = {str(self.folder): {"hasTrustDialogAccepted": True}}
        state = {"hasCompletedOnboarding": True, "projects": trusted}
        (config / ".claude.json").write_text(json.dumps(state))
        permissions = {"defaultMode": "default", "allow": ["Bash"]}
        (self.folder / ".claude").mkdir()
        settings = self.folder / ".claude" / "settings.local.json"
        settings.write_text(json.dumps({"permissions": permissions}))
        self._put_on_path()

    def start(self, *arguments):
        super().start(*arguments)
        self.tmux.await_text(self.name, "manual mode")

    def resume(self):
        self.start("--continue")

    def close(self):
        self.say("/exit")
        self._await_end()

    def waiters(self):
        found = []
        for child in psutil.Process(self.pid).children():
            try:
                found += [child] if "--wait" in child.cmdline() else []
            except psutil.Error:
                continue
        return found


def vibe(model, home):
    """The command of Mistral Vibe. Each of its services is switched off or is the mock."""
    program = ROOT / ".venv" / "vibe" / "bin" / "vibe-acp"
    require(program.exists(), "Mistral Vibe")
    services = ("console_base_url", "vibe_base_url", "vibe_code_sessions_base_url")
    extras = ("telemetry", "otel", "update_checks", "auto_update", "connectors", "notifications")
    lines = [f'{each} = "{model.url}"' for each in services]
    lines += [f"enable_{each} = false" for each in extras]
    (home / ".vibe").mkdir()
    (home / ".vibe" / "config.toml").write_text(
        "\n".join(lines)
        + f"""
        active_model = "mock"
        experiments = {{enable = false, api_host = "{model.url}"}}
        models = [{{name = "mock", alias = "mock", provider = "mock"}}]
        [[providers]]
        name = "mock"
        api_base = "{model.url}"
        api_key_env_var = "MOCK_KEY"
        api_style = "anthropic"
        [[providers]]
        name = "mistral"
        api_base = "{model.url}/v1"
        api_key_env_var = "MOCK_KEY"
        """
    )
    env = [f"HOME={home}", "PATH=/usr/bin:/bin", "MOCK_KEY=dummy", f"HTTPS_PROXY={model.url}"]
    return shlex.join(["env", "-i", *env, str(program)])


class Codex(Agent):
    """The terminal, and the server that Codex would otherwise install and keep up to date."""

    program = "codex"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.command = self._alone("codex_cli_bin", "bin/codex", MOCK_KEY="dummy")
        (self.home / ".codex").mkdir()
        (self.home / ".codex" / "config.toml").write_text(f"""
            model = "mock"
            model_provider = "mock"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            tui = {{animations = false, show_tooltips = false, disable_paste_burst = true}}
            features = {{daemon_auto_start = false, apps = false, plugins = false}}
            projects."{self.folder}".trust_level = "trusted"
            [model_providers.mock]
            name = "mock"
            base_url = "{self.model.url}/v1"
            env_key = "MOCK_KEY"
        """)
        self._put_on_path()
        self.has_trusted = False

    def start_server(self):
        self.tmux.open("codex-server", *self.command, "app-server", "--listen", "unix://")
        until((self.home / ".codex/app-server-control/app-server-control.sock").exists)

    def start(self, *arguments):
        self.start_server()
        super().start(*arguments)
        if not self.has_trusted:
            self.tmux.await_text(self.name, "2. Trust all and continue")
            until(self._trusts_the_hooks, pause=0.3)
            self.has_trusted = True
        self.tmux.await_text(self.name, "mock default")

    def _trusts_the_hooks(self):
        """Codex drops the keys that come just after a dialog opens, so they are repeated."""
        screen = self.tmux.screen(self.name)
        if "Trust all" in screen:
            self.tmux.keys(self.name, "Enter" if "\u203a 2." in screen else "2")
        return "mock default" in screen

    def trusted_hooks(self):
        """The commands of the hooks that a new Codex would run."""
        requests = [
            {
                "id": 1,
                "method": "initialize",
                "params": {"clientInfo": {"name": "t", "version": "1"}},
            },
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.folder)]}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*self.command, "app-server"], cwd=self.folder, **pipes) as server:
            print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
            reply = next(each for each in map(json.loads, server.stdout) if each.get("id") == 2)
            server.terminate()
        [listed] = reply["result"]["data"]
        assert listed["warnings"] == listed["errors"] == []
        return {each["command"] for each in listed["hooks"] if each["trustStatus"] == "trusted"}

    def resume(self):
        self.start("resume", "--last")

    def close(self):
        self.say("/quit")
        self._await_end()
        self._end_server(signal.SIGTERM)

    def crash_with_its_server(self):
        self._end_server(signal.SIGKILL)
        self.crash()

    def _end_server(self, how):
        server = psutil.Process(self.tmux.pid("codex-server"))
        server.send_signal(how)
        until(lambda: not is_running(server.pid))
        until(lambda: "codex-server" not in self.tmux("list-sessions"))
