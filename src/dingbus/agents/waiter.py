"""The waiting hook of Claude Code and pi. A turn starts when it writes a DING and exits 2."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dingbus.errors import DingbusError
from dingbus.model import sentence
from dingbus.store.agents.sessions import Session, Step
from dingbus.store.inbox import waits
from dingbus.store.maintenance import sweep

# Claude Code kills a hook at its time-out. This is about the longest that a JavaScript timer holds.
HOOK_SECONDS = 2_000_000

_WAKE = 2
_SECONDS_BETWEEN_LOOKS = 1
_RENEWAL = "dingbus renews its waiting hook after 23 days without a turn. There is nothing to do."


def wait(session: Session, *, opens: bool) -> int:
    """Returns the hook's exit status."""
    token = os.urandom(8).hex()
    step: Step = "opens" if opens else "takes_over"
    is_claude = session.program == "claude"
    agent_lives = _watch_agent(_agent_pid() if is_claude else os.getppid())
    began_at = time.monotonic()
    # Or `dingbus down` would last a second. The next message starts the server again.
    session.store.private = None
    while agent_lives():
        if (age := time.monotonic() - began_at) > HOOK_SECONDS - 3_600 and is_claude:
            return _wake(_RENEWAL)
        try:
            look = session.listen(token, step, age=age)
            step = "goes_on"
            if look is None:
                return 0
            if look.unread:
                return _wake(sentence.announcing(look.unread, session.recipient))
            if look.pause:
                time.sleep(look.pause)
            else:
                sweep.step(session.store)
                seconds = min(look.patience, _SECONDS_BETWEEN_LOOKS)
                waits.block_on_queue(session.store, session.recipient, look.at, seconds)
        except DingbusError:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    with suppress(DingbusError):
        session.leave(token)
    return 0


def is_one_shot() -> bool:
    """Whether this is `claude -p` with one prompt, which would wait for a waiting hook to end."""
    is_scripted = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
    if not is_scripted and os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") != "0":
        return False
    return b"--input-format stream-json" not in _command_line(_agent_pid()).replace(b"=", b" ")


def _wake(text: str) -> int:
    print(text, file=sys.stderr)
    return _WAKE


def _agent_pid() -> int:
    return int(os.environ.get("CLAUDE_PID") or os.getppid())


def _watch_agent(agent: int) -> Callable[[], bool]:
    """An orphan must not take a DING that nobody would hear."""
    parent = os.getppid()

    def lives() -> bool:
        try:
            os.kill(agent, 0)
        except OSError:
            return False
        return os.getppid() == parent

    return lives


def _command_line(pid: int) -> bytes:
    if sys.platform == "linux":
        return Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ")
    import subprocess  # Slow to import.

    return subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(pid)])
