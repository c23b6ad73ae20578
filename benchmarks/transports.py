"""The rate of each transport, from a batch to the far end: to one recipient, and to several."""

import os
import socket
import sys
from functools import partial

from benchmarks import sinks
from benchmarks.common import interleaved, parser, print_table, scratch_bus
from benchmarks.systems.dingbus import CALL, Dingbus
from benchmarks.trial import Trial, count_for

SEVERAL = 16


def start_sinks(user):
    """Returns the options of a recipient for each transport."""
    os.mkfifo(user.folder / sinks.PIPE)
    user.start("-m", sinks.__name__, program=sys.executable)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        user.start(
            *(f"{sinks.__name__}:web_app", "--fd", listener.fileno()),
            *("--lifespan", "off", "--log-level", "warning"),
            program="uvicorn",
            pass_fds=[listener.fileno()],
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    return {
        "call": {"call": CALL},
        "http": {"http": url, "secret_env": "SECRET"},
        "exec": {"exec": f"cat > {sinks.PIPE}"},
    }


def main():
    quick = parser(__doc__).parse_args().quick
    seconds, rounds = (0.05, 1) if quick else (0.4, 5)
    with scratch_bus(SECRET="for this benchmark only") as (server, user):
        trial = Trial(Dingbus(server), user)

        def batch_to(recipients, count):
            trial.system.address(recipients)
            return trial.in_batches(count)

        contenders, transports = {}, start_sinks(user)
        for transport, options in transports.items():
            names = [f"{transport}-{number}" for number in range(SEVERAL)]
            trial.system.add(names, **options)
            # Starting the handlers' processes would make the trial's count tiny.
            for _ in range(3):
                batch_to(names, 4 * SEVERAL)
            for width in (1, SEVERAL):
                measure = partial(batch_to, names[:width])
                contenders[transport, width] = partial(measure, count_for(seconds, measure))
        found = interleaved(contenders, rounds)
    print_table(
        "Transports, `appendfsync always`",
        ["Transport", "One recipient, events/s", f"{SEVERAL} recipients, events/s"],
        [[f"`--{each}`", str(found[each, 1]), str(found[each, SEVERAL])] for each in transports],
    )


if __name__ == "__main__":
    main()
