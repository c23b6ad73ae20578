"""What the roles of one host consist of."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from dingbus import logs, settings
from dingbus.errors import DingbusError
from dingbus.runtime import heartbeat, log_file, preflight, signals
from dingbus.runtime.periodic import PeriodicTask
from dingbus.runtime.supervisor import Child, Supervisor
from dingbus.scheduler.lateness import SECONDS_BETWEEN_LOOKS, LateWatch
from dingbus.scheduler.review import Review
from dingbus.spool.backlog import backlog
from dingbus.spool.spool import Spool
from dingbus.spool.steady_drain import SteadyDrain
from dingbus.store.backend.store import Store
from dingbus.store.maintenance import retention, sweep
from dingbus.store.recipients import host_name
from dingbus.store.sources import leases
from dingbus.store.stats import heartbeats
from dingbus.workers import doorbell
from dingbus.workers.turns.readiness import Survey

_SECONDS_BETWEEN_APPEARANCES = 0.25
_SECONDS_BETWEEN_HEARTBEAT_CHECKS = 2
_SECONDS_BETWEEN_ROTATIONS = 60
_SECONDS_BETWEEN_SURVEYS = 3
# One sweep may move a whole inbox.
_SECONDS_TO_SWEEP = 600


@dataclass
class Roles:
    """The roles that one process supervises."""

    store: Store
    host: str
    children: list[Child] = field(default_factory=list)
    tasks: list[PeriodicTask] = field(default_factory=list)
    _heartbeats: list[AbstractContextManager[None]] = field(default_factory=list)
    _is_ready: Callable[[], bool] = lambda: True

    @classmethod
    def once_fit(cls, store: Store, *, allow_eviction: bool) -> Self:
        settings.host()  # A bad name should not first show when Redis is back.
        preflight.await_fit_server(store, allow_eviction=allow_eviction)
        return cls(store, host_name.keep(store))

    def add_worker(self, concurrency: int) -> None:
        store, host, home = self.store, self.host, settings.usable_home()
        has_sources = threading.Event()

        def look_for_sources() -> None:
            if host in (each.name for each in leases.hosts(store)[1]):
                has_sources.set()

        self.children += [
            *(self._child("worker", "dingbus.workers") for _ in range(concurrency)),
            # A host with no sources does not pay for this process.
            replace(self._child("sources", "dingbus.scheduler"), is_wanted=has_sources.is_set),
        ]
        programs = Survey(store, host)
        self.tasks += [
            PeriodicTask("programs", programs.look, _SECONDS_BETWEEN_SURVEYS),
            PeriodicTask("doorbell", partial(doorbell.ring_if_due, store, host)),
            PeriodicTask("sources", look_for_sources),
            PeriodicTask("spool", SteadyDrain(Spool(home), store).make_pass),
        ]
        self._heartbeats.append(
            heartbeat.announce(store, "spool", host, lambda: backlog(home) | programs.report())
        )

    def add_scheduler(self) -> None:
        """It is light, so it is a thread here and not a process."""
        from dingbus.scheduler.alarms import SECONDS_BETWEEN_PASSES, AlarmClock

        clock = AlarmClock(self.store)
        self.tasks.append(PeriodicTask("scheduler", clock.make_pass, SECONDS_BETWEEN_PASSES))
        self._heartbeats.append(heartbeat.announce(self.store, "scheduler", self.host))
        self._is_ready = partial(
            heartbeats.is_alive, self.store, "scheduler", self.host, os.getpid()
        )

    def add_ingress(self, flags: list[str], is_wanted: Callable[[], bool]) -> None:
        child = self._child("ingress", "dingbus", "serve", *flags)
        self.children.append(replace(child, is_wanted=is_wanted))

    def add_dashboard(self, flags: list[str]) -> None:
        self.children.append(self._child("web", "dingbus", "web", *flags))

    def add_log(self, log: log_file.LogFile) -> None:
        self.on_hangup("reopening the log", log.reopen)
        if private := self.store.private:  # Redis opens its log for each line.
            rotate = partial(log_file.rotate, private.folder / "redis.log")
            self.tasks.append(
                PeriodicTask("rotating Redis's log", rotate, _SECONDS_BETWEEN_ROTATIONS)
            )

    def on_hangup(self, name: str, do: Callable[[], object]) -> None:
        """What fails is tried again, and shows in `doctor` meanwhile."""
        self.tasks.append(PeriodicTask(name, signals.once_per_hangup(do), 0.25, _SECONDS_TO_SWEEP))

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        def report_ready() -> None:
            on_ready()
            logs.info("ready", host=self.host)

        # Every role sweeps, so that alerts are raised even when all workers are dead.
        tasks = [
            *self.tasks,
            PeriodicTask("upkeep", partial(sweep.finish, self.store), patience=_SECONDS_TO_SWEEP),
            PeriodicTask(
                "retention", partial(retention.finish, self.store), patience=_SECONDS_TO_SWEEP
            ),
            PeriodicTask(
                "scheduled messages",
                partial(sweep.let_appear, self.store),
                _SECONDS_BETWEEN_APPEARANCES,
                _SECONDS_TO_SWEEP,
            ),
            PeriodicTask(
                "checking heartbeats", self._check_heartbeats, _SECONDS_BETWEEN_HEARTBEAT_CHECKS
            ),
            PeriodicTask("review", Review(self.store).look),
            PeriodicTask("late sources", LateWatch(self.store).look, SECONDS_BETWEEN_LOOKS),
        ]
        with ExitStack() as stack:
            for each in self._heartbeats:
                stack.enter_context(each)
            Supervisor(self.children, tasks).run(report_ready, once=self._is_ready)

    def _check_heartbeats(self) -> None:
        try:
            alive = heartbeats.alive_on(self.store, self.host) if self.children else set()
        except DingbusError:
            alive = None
        for child in self.children:
            child.check_heartbeat(alive)

    def _child(self, role: str, module: str, *arguments: str) -> Child:
        return Child(
            role, module, arguments, partial(heartbeats.is_alive, self.store, role, self.host)
        )
