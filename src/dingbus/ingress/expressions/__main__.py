"""The process that evaluates. It ends with its input, or when an expression overruns its time.

For each request it writes an empty line once it has read the event, and then a line of JSON for
each expression: true, false, or the text of an error.
"""

import json
import marshal
import signal
import sys
from contextlib import suppress
from typing import Any

from dingbus.model.expressions import compiled, environment, plainly


def _answer(text: str, activation: Any, seconds: float) -> str:
    try:
        expression = compiled(text)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        result = expression.eval(activation)
        if (kind := result.type().name()) == "BOOL":
            return "true" if result.value() else "false"
        error = result.value() if kind == "ERROR" else f"it gave {kind.lower()}, not true or false"
    except (ValueError, RuntimeError) as raised:
        error = str(raised)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return json.dumps(plainly(error)[:200])


def _serve(variables: dict[str, Any], texts: list[str], seconds: float, one_by_one: bool) -> None:
    activation = environment().Activation(variables)
    compiled("payload == null").eval(activation)  # Its first use converts it, at nobody's cost.
    print(flush=one_by_one)
    for text in texts:
        print(_answer(text, activation, seconds), flush=one_by_one)
    sys.stdout.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with suppress(EOFError):
        while size := int.from_bytes(sys.stdin.buffer.read(4)):
            _serve(*marshal.loads(sys.stdin.buffer.read(size)))
