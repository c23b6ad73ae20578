"""What every topic shares: a scratch bus, interleaved rounds, and figures against targets."""

import argparse
import io
import os
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, RedisServer, User

BODY = b"0123456789abcdef" * 16


def parser(description):
    """The arguments of a topic. `python -m benchmarks` passes `--quick` on to each."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    return arguments


def scratch_server(fsync="always"):
    """A new durable server. A rewrite of its log would slow whichever round it fell in."""
    return RedisServer(appendfsync=fsync, **{"auto-aof-rewrite-percentage": 0})


@contextmanager
def scratch_user(server=None, make=User, **env):
    """A `User` in an empty folder, on `server` or a private one. Its logs show on a failure."""
    with tempfile.TemporaryDirectory() as folder:
        user = make(Path(folder), **env)
        # No command may reach the bus of whoever runs the benchmark.
        for name in ("DINGBUS_URL", "DINGBUS_CLIENT_URL", "DINGBUS_AS"):
            user.env.pop(name, None)
        if server:
            user.env["DINGBUS_URL"] = server.url
        # So that workers find the handlers.
        user.env["PYTHONPATH"] = os.pathsep.join(
            filter(None, [user.env.get("PYTHONPATH"), str(ROOT)])
        )
        # Those of an agent that runs a benchmark would mislead the hooks.
        user.env = {name: value for name, value in user.env.items() if "CLAUDE" not in name}
        # Otherwise each process would compile the source again, which no installed one does.
        user.env.pop("PYTHONDONTWRITEBYTECODE", None)
        logs = io.StringIO()
        try:
            yield user
        finally:
            with redirect_stdout(logs):
                user.__exit__()
            if sys.exception():
                progress(logs.getvalue())


@contextmanager
def scratch_bus(fsync="always", **env):
    with scratch_server(fsync) as server, scratch_user(server, **env) as user:
        yield server, user


@dataclass
class Sample:
    """One value for each round."""

    values: list[float]

    @property
    def median(self):
        return statistics.median(self.values)

    def __str__(self):
        if len(self.values) == 1:
            return number(self.median)
        return f"{number(self.median)} ({number(min(self.values))} to {number(max(self.values))})"


def turns(names, rounds):
    """Each name once a round. The order rotates, so that none always goes first."""
    names = list(names)
    for index in range(rounds):
        first = index % len(names)
        yield from names[first:] + names[:first]


def interleaved(contenders, rounds, *, warm_up=False):
    """Call each of `{name: function}` once a round, and return `{name: Sample}`."""
    if warm_up:
        interleaved(contenders, 1)
    samples = {name: Sample([]) for name in contenders}
    for name in turns(contenders, rounds):
        samples[name].values.append(contenders[name]())
    return samples


def milliseconds(action):
    """How long one call of `action` takes."""
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def rate(action, seconds):
    """Calls of `action` per second, over about that long."""
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        action()
        calls += 1
    return calls / elapsed


@dataclass
class Figure:
    """A row of the report. The target is for `measured / baseline`, or else for `measured`."""

    work: str
    unit: str
    measured: Sample | float
    baseline: Sample | float | None = None
    against: str = ""  # What the baseline is.
    at_least: float | None = None
    at_most: float | None = None

    def cells(self):
        value, baseline, ratio, unit = _median(self.measured), "", "", f" {self.unit}"
        if self.baseline is not None:
            value /= _median(self.baseline)
            baseline = f"{self.against}: {_text(self.baseline)}".removeprefix(": ")
            ratio, unit = f"{number(value)}x", "x"
        target = result = ""
        if self.at_least is not None:
            target, result = f"≥ {self.at_least:g}{unit}", verdict(value >= self.at_least)
        elif self.at_most is not None:
            target, result = f"≤ {self.at_most:g}{unit}", verdict(value <= self.at_most)
        return [self.work, self.unit, _text(self.measured), baseline, ratio, target, result]


def report(title, figures):
    """Print figures against their targets."""
    header = ["Work", "Unit", "dingbus", "Compared with", "Ratio", "Target", "Result"]
    print_table(title, header, [figure.cells() for figure in figures])


def print_table(title, header, rows):
    """Print a Markdown table under a heading, without the columns that no row fills."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    lines = list(zip(*columns, strict=True))
    lines.insert(1, ["---"] * len(columns))
    print(f"### {title}\n")
    for line in lines:
        print("|" + "".join(f" {cell} |" if cell else " |" for cell in line))
    print(flush=True)


def progress(text):
    """Say what is going on, without spoiling the Markdown on standard output."""
    print(text, file=sys.stderr, flush=True)


def number(value):
    """Three significant digits, or the whole number if it has more."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def _median(value):
    return value.median if isinstance(value, Sample) else value


def _text(value):
    return str(value) if isinstance(value, Sample) else number(value)


def verdict(is_met):
    return "met" if is_met else "**missed**"
