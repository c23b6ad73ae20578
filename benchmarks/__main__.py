"""Run the benchmarks and print their figures as Markdown. Progress goes to standard error."""

import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version

import psutil

from benchmarks import floor
from benchmarks.common import number, parser, progress, scratch_server
from tests.harness import ROOT

TOPICS = (
    *("peers", "emit", "recipients", "transports", "scale", "memory"),
    *("streams", "sources", "webhooks", "pages", "trouble"),
)
LIBRARIES = ("redis", "hiredis", "rq", "celery", "celery-batches", "dramatiq", "huey")


def describe_machine():
    with scratch_server() as server:
        redis_version = server.client.info("server")["redis_version"]
        write = 1000 / floor.single(server.client, 0.3)
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f}. "
        f"One XADD with its fsync takes {number(write)} ms.\n"
        f"Redis {redis_version}, Python {platform.python_version()}, {libraries}.\n"
        "A figure is the median of its rounds, with the lowest and the highest in brackets.\n"
    )


def main():
    flags = parser(__doc__)
    flags.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; by default all")
    flags.add_argument("--plot", action="store_true", help="draw docs/performance.png from peers")
    chosen = flags.parse_intermixed_args()
    if unknown := set(chosen.topics) - set(TOPICS):
        flags.error(f"no topic {', '.join(sorted(unknown))}: choose among {', '.join(TOPICS)}")

    print(describe_machine(), flush=True)
    failed = []
    for topic in chosen.topics or TOPICS:
        command = [sys.executable, "-m", f"benchmarks.{topic}"]
        command += ["--quick"] if chosen.quick else []
        command += ["--plot"] if chosen.plot and topic == "peers" else []
        start = time.monotonic()
        if subprocess.run(command, cwd=ROOT, check=False).returncode:
            failed.append(topic)
        progress(f"{topic} took {time.monotonic() - start:.0f} s")
    if failed:
        sys.exit(f"These did not run to their end: {', '.join(failed)}")


if __name__ == "__main__":
    main()
