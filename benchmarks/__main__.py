"""Run the benchmarks and print their figures as Markdown. Progress goes to standard error."""

import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from itertools import takewhile

import psutil

from benchmarks import floor, page
from benchmarks.common import number, parser, progress, scratch_server
from benchmarks.systems import jetstream
from harness import ROOT

TOPICS = (
    *("peers", "cold", "cpu", "emit", "startup", "recipients", "transports", "trouble", "scripts"),
    "replicated",
    "scheduled",
    "concurrency",
    "results",
    "polls",
    "retention",
    *("scale", "memory", "streams", "migration", "sources", "webhooks", "subscriptions", "pages"),
)
LIBRARIES = ("redis", "hiredis", "rq")
PEER_LIBRARIES = {
    "results": ("celery", "huey"),
    "peers": ("celery", "celery-batches", "dramatiq", "huey", "nats-py"),
    "cold": ("huey",),
}


def describe_machine(topic):
    with scratch_server() as server:
        redis_version = server.client.info("server")["redis_version"]
        write = 1000 / floor.single(server.client, 0.3)
    names = LIBRARIES + PEER_LIBRARIES.get(topic, ())
    libraries = ", ".join(f"{name} {version(name)}" for name in names)
    if topic == "peers" and jetstream.SERVER:
        server_version = subprocess.check_output([jetstream.SERVER, "--version"], text=True)
        libraries += f", {server_version.strip().replace(': v', ' ')}"
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f}, "
        f"{number(write)} ms for an XADD with its fsync. "
        f"Redis {redis_version}, Python {platform.python_version()}, {libraries}."
    )


def run(topic, options):
    """The topic's tables and where they were measured, or None if it failed."""
    machine, start = describe_machine(topic), time.monotonic()
    psutil.cpu_times_percent()  # The next call counts from this one.
    command = [sys.executable, "-m", f"benchmarks.{topic}", *options]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    progress(f"{topic} took {time.monotonic() - start:.0f} s")
    if done.returncode:
        return None
    if stolen := getattr(psutil.cpu_times_percent(), "steal", 0):
        machine += f" The hypervisor withheld {stolen:g}% of the cores' time."
    return f"{done.stdout}<sub>`make bench ARGS={topic}`. {machine}</sub>\n"


def arguments():
    flags = parser(__doc__)
    flags.epilog = "What follows -- goes to each topic: see python -m benchmarks.TOPIC --help."
    flags.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; by default all")
    flags.add_argument("--plot", action="store_true", help="draw docs/performance.png from peers")
    flags.add_argument("--write", action="store_true", help="also update the topic's page")
    own = list(takewhile(lambda word: word != "--", sys.argv[1:]))
    chosen = flags.parse_intermixed_args(own)
    chosen.options = sys.argv[len(own) + 2 :] + (["--quick"] if chosen.quick else [])
    if unknown := set(chosen.topics) - set(TOPICS):
        flags.error(f"no topic {', '.join(sorted(unknown))}: choose among {', '.join(TOPICS)}")
    if "--quick" in chosen.options and (chosen.write or chosen.plot):
        flags.error("the figures of --quick mean nothing: leave out --write and --plot")
    return chosen


def main():
    chosen, failed = arguments(), []
    for topic in chosen.topics or TOPICS:
        draws = topic == "peers" and (chosen.plot or chosen.write)
        figures = run(topic, chosen.options + (["--plot"] if draws else []))
        if figures is None:
            failed.append(topic)
            continue
        print(figures, flush=True)
        if chosen.write:
            page.write(topic, figures)
    if failed:
        sys.exit(f"These did not run to their end: {', '.join(failed)}")


if __name__ == "__main__":
    main()
