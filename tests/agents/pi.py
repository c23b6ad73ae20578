"""The real pi, with a scratch home and the mock model as its only provider."""

import json
import subprocess
import sys
from importlib.util import find_spec

from tests.agents.programs import Agent
from tests.harness import require, until


class Pi(Agent):
    """In a terminal."""

    program = "pi"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        require(find_spec("pi4py"), "pi4py")
        *alone, _ = self._alone("pi4py", "", PI_OFFLINE=1, PI_TELEMETRY=0)
        launch = "from pi4py._launcher import main; main()"
        self.command = [*alone, sys.executable, "-c", launch]
        self.config = self.home / ".pi" / "agent"
        self.config.mkdir(parents=True, exist_ok=True)
        mock = {"baseUrl": self.model.url, "api": "anthropic-messages", "apiKey": "dummy"}
        models = {"providers": {"mock": {**mock, "models": [{"id": "mock"}]}}}
        (self.config / "models.json").write_text(json.dumps(models))
        settings = {"defaultProvider": "mock", "defaultModel": "mock"}
        settings["compaction"] = {"keepRecentTokens": 1}
        (self.config / "settings.json").write_text(json.dumps(settings))


class RpcPi(Pi):
    """Driven by JSON lines."""

    def __init__(self, user, model, scratch):
        super().__init__("ada", None, model, scratch)
        self.user = user

    def start(self, *arguments):
        command = [*self.command, "--mode", "rpc", "--approve", *arguments]
        in_folder = ["-c", 'cd "$0" && exec "$@"', self.folder, *command]
        self.process = self.user.start(*in_folder, program="sh", stdin=subprocess.PIPE)
        self.send("get_state")
        until(lambda: self.count('"command":"get_state"'))

    def send(self, kind, **details):
        self.process.stdin.write(json.dumps({"type": kind, **details}).encode() + b"\n")
        self.process.stdin.flush()

    def say(self, text):
        self.send("prompt", message=text)

    def count(self, text):
        return self.process.log.read_text().count(text)

    def await_turns(self, number):
        until(lambda: self.count('"type":"agent_settled"') == number, pause=0.1)

    def close(self):
        self.process.stdin.close()
        assert self.process.wait() == 0
        assert not self.count("extension_error")
