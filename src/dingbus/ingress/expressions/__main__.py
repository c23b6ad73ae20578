"""The process that evaluates. It ends with its input, or when an expression overruns its time.

It answers a request with a line of JSON, which lists true, false or the text of an error for each
expression. One by one, it writes an empty list once it has read the event, then a line for each.
"""

import json
import marshal
import signal
import sys
from typing import Any

from dingbus.model.expressions import compiled, environment


def _answer(text: str, activation: Any, seconds: float) -> bool | str:
    try:
        expression = compiled(text)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        result = expression.eval(activation)
        if isinstance(value := result.value(), bool):
            return value
        kind = result.type().name()
        return value[:200] if kind == "ERROR" else f"it gave {kind.lower()}, not true or false"
    except (ValueError, RuntimeError) as error:
        return str(error)[:200]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _serve(variables: dict[str, Any], texts: list[str], seconds: float, one_by_one: bool) -> None:
    activation = environment().Activation(variables)
    compiled("payload == null").eval(activation)  # Its first use converts it, at nobody's cost.
    answers = (_answer(text, activation, seconds) for text in texts)
    if one_by_one:
        print([], flush=True)
    for some in ([each] for each in answers) if one_by_one else [list(answers)]:
        print(json.dumps(some) + "\n", end="", flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    while size := int.from_bytes(sys.stdin.buffer.read(4)):
        _serve(*marshal.loads(sys.stdin.buffer.read(size)))
