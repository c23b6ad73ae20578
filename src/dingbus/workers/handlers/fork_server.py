"""Forks handlers' processes, says how each ended, and kills them all when the worker is gone.

A fork takes milliseconds and shares this process's memory, where a new interpreter would take a
third of a second. The worker cannot do it, since it has threads. Nothing here runs a user's code.
"""

import ctypes
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from dingbus.runtime import processes
from dingbus.workers.handlers.channel import Ended, Started

_PR_SET_PDEATHSIG = 1


class ForkServer:
    """The worker's side. It starts on first use, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def fork(self, channel: int, progress: int) -> None:
        """Ask for a process that holds these two descriptors."""
        with self._lock:
            if self._running is None or self._running[0].poll() is not None:
                self.stop()
                self._running = _start()
            socket.send_fds(self._running[1], [b"."], [channel, progress])

    def stop(self) -> None:
        if self._running:
            (process, requests), self._running = self._running, None
            requests.close()
            process.wait()


def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        # In a session of its own, so that it outlives a kill of the worker's whole group.
        process = subprocess.Popen(
            processes.python("dingbus.workers.handlers", str(theirs.fileno())),
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    return process, ours


def serve(requests: socket.socket) -> list[int] | None:
    """Returns its two descriptors in each new process, and at last None in the server."""
    channels: dict[int, int] = {}  # By process id.
    signals, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    # A service manager sends SIGTERM to every process, and the calls in hand should still finish.
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    poll = select.poll()
    poll.register(requests, select.POLLIN)
    poll.register(signals, select.POLLIN)
    with requests, signals, wake:
        while True:
            if signals.fileno() in dict(poll.poll()):
                signals.recv(4096)
                _reap(channels, os.WNOHANG)
                continue
            if not (descriptors := socket.recv_fds(requests, 1, 2)[1]):
                break
            if _fork(*descriptors, channels=channels) == 0:
                return descriptors
        for pid in channels:
            os.kill(pid, signal.SIGKILL)  # It may not have made its group yet.
            processes.signal_group(pid)
        _reap(channels, 0)
    return None


def _fork(channel: int, progress: int, *, channels: dict[int, int]) -> int | None:
    try:
        pid = os.fork()
    except OSError as error:
        _say(channel, error)
        os.close(channel)
        os.close(progress)
        return None
    if pid:
        os.close(progress)
        channels[pid] = channel
        return pid
    os.setsid()
    if sys.platform == "linux":  # Even if the server itself is killed.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for sibling in channels.values():
        os.close(sibling)
    os.set_inheritable(channel, False)
    os.set_inheritable(progress, False)
    _say(channel, Started(os.getpid()))
    return 0


def _reap(channels: dict[int, int], options: int) -> None:
    while channels:
        pid, status = os.waitpid(-1, options)
        if not pid:
            return
        channel = channels.pop(pid)
        _say(channel, Ended(os.waitstatus_to_exitcode(status)))
        os.close(channel)


def _say(channel: int, value: object) -> None:
    with suppress(ConnectionError):
        os.write(channel, pickle.dumps(value))
