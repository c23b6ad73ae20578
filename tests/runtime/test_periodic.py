"""Tasks that are repeated in threads."""

import threading

from dingbus.runtime.periodic import PeriodicTask, repeating
from tests.harness import until


def test_a_task_outlasts_its_failures_and_has_the_last_word():
    done = []

    def fail():
        done.append("pass")
        raise OSError("no route")

    with repeating(PeriodicTask("spool", fail, 0.001, at_end=lambda: done.append("end"))):
        until(lambda: len(done) > 2)
    assert done.index("end") == len(done) - 1


def test_a_task_that_hangs_holds_up_neither_another_nor_the_end():
    released, passes, ends = threading.Event(), [], []
    hung = PeriodicTask("spool", released.wait, at_end=lambda: ends.append("spool"))
    with repeating(hung, PeriodicTask("log", lambda: passes.append(1), 0.001), seconds_to_end=0):
        until(lambda: len(passes) > 2)
    assert not ends
    released.set()
    until(lambda: ends)
