"""`dingbus status` and `dingbus doctor`"""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, get_args

import click

from dingbus.cli import options
from dingbus.cli.render import messages, output, tables
from dingbus.model.status import Finding, Outcome
from dingbus.model.text import counted, safe_line
from dingbus.model.times import format_age
from dingbus.store.backend.store import Store

if TYPE_CHECKING:
    from dingbus.health.snapshot import Snapshot

_INBOXES_ON_A_SCREEN = 20
_SOURCES_ON_A_SCREEN = 6
_EXPECTATIONS_ON_A_SCREEN = 3
_FINDINGS_ON_A_SCREEN = 6
_FINDINGS_OF_A_KIND = 10


@click.command()
@options.json_flag
def status(as_json: bool) -> None:
    """Show the whole bus on one screen, with any trouble."""
    from dingbus.health import checks, snapshot

    if as_json:
        output.json_line(checks.status(Store.open()).to_json())
        return
    taken = snapshot.take(Store.open())
    found = checks.find(taken)
    _show_servers(taken)
    _show_hosts(taken)
    _show_inboxes(taken)
    _show_sources(taken)
    _show_expectations(taken)
    _show_memory(taken)
    for finding in found[:_FINDINGS_ON_A_SCREEN]:
        _labelled(finding.outcome, finding.message)
    output.line(f"{_summary(found)}: `dingbus doctor` has the fixes." if found else "No trouble.")


@click.command()
@options.json_flag
def doctor(as_json: bool) -> int:
    """Check the server and the bus, and give a fix for each fault.

    It exits 1 if there is a fault. A warning alone does not make it fail.
    """
    from dingbus.health.doctor import examine

    findings = list(examine(Store.open()))
    if as_json:
        for finding in findings:
            output.json_line(finding.to_json())
    else:
        findings.sort(key=lambda finding: get_args(Outcome).index(finding.outcome))  # Worst last.
        for _, alike in groupby(findings, key=lambda finding: finding.check):
            _show_findings(list(alike))
        output.line()
        output.line(f"{_summary(findings) or 'No trouble'}.")
    return int(any(finding.outcome == "fault" for finding in findings))


def _show_servers(taken: "Snapshot") -> None:
    if bus := taken.replicated:
        rows = [[each.address, each.state, each.lag_in_words or "-"] for each in bus.servers]
        tables.show(["SERVER", "STATE", "LAG"], rows, wrap=["SERVER"])
        output.line(bus.sentinels_in_words)
        output.line()


def _show_hosts(taken: "Snapshot") -> None:
    rows = []
    for host in taken.hosts.values():
        seen = host.last_seen()
        since = f" for {format_age(taken.age(seen))}" if seen and not host.alive else ""
        roles = [host.count(role) or "-" for role in ("worker", "scheduler", "ingress")]
        rows.append(
            [
                host.name,
                host.state + since,
                *roles,
                host.backlog.in_words or "-",
                host.version or "-",
            ]
        )
    if rows:
        tables.show(
            ["HOST", "STATE", "WORKERS", "SCHEDULER", "INGRESS", "BACKLOG", "VERSION"],
            rows,
            wrap=["HOST"],
        )
    else:
        output.line("No worker or scheduler is running. `dingbus up` starts them.")
    output.line()


def _show_inboxes(taken: "Snapshot") -> None:
    inboxes = [
        inbox
        for inbox in taken.inboxes
        if inbox.recipient.status != "retired" or inbox.oldest_age is not None
    ]
    shown, rest = inboxes[:_INBOXES_ON_A_SCREEN], inboxes[_INBOXES_ON_A_SCREEN:]
    tables.show(
        ["RECIPIENT", "HOST", "LISTENING", "UNREAD", "HELD", "FAILED", "OLDEST"],
        [
            [
                inbox.name,
                inbox.recipient.host if inbox.recipient.transport else "-",
                inbox.listener,
                f"{inbox.counts.unread:,}",
                inbox.counts.held or "-",
                inbox.counts.failed or "-",
                "-" if inbox.oldest_age is None else format_age(inbox.oldest_age),
            ]
            for inbox in shown
        ],
        wrap=["RECIPIENT", "HOST"],
    )
    if rest:
        unread = sum(inbox.counts.unread for inbox in rest)
        output.line(f"and {len(rest):,} more with {unread:,} unread: `dingbus recipient ls`")
    for inbox in shown:
        if (progress := inbox.progress).under_way or progress.backing_off:
            failing = f", and {progress.backing_off:,} to try again" if progress.backing_off else ""
            output.line(
                f"{inbox.name} has {progress.under_way} of {inbox.recipient.concurrency} "
                f"DINGs under way{failing}."
            )
    # Not only of those shown: a wait adds nothing to an inbox's age, so these come last.
    waits = [(inbox.name, inbox.wait) for inbox in inboxes if inbox.wait]
    for name, wait in waits[:_INBOXES_ON_A_SCREEN]:
        output.line(f"The next DING to {name} {messages.waiting_for(wait)}")
    if more := len(waits[_INBOXES_ON_A_SCREEN:]):
        output.line(f"and {more:,} more with a DING that waits: `dingbus status --json`")
    output.line()


def _show_sources(taken: "Snapshot") -> None:
    if not taken.sources:
        return
    tables.show(
        ["SOURCE", "HOST", "STATE", "NEXT SLOT"],
        [
            [
                status.source.name,
                status.source.host,
                status.state,
                output.local_time(status.next_slot) if status.next_slot else "-",
            ]
            for status in taken.sources[:_SOURCES_ON_A_SCREEN]
        ],
        wrap=["SOURCE", "HOST"],
    )
    if rest := Counter(status.state for status in taken.sources[_SOURCES_ON_A_SCREEN:]):
        states = ", ".join(f"{count:,} {state}" for state, count in rest.items())
        output.line(f"and {states}: `dingbus source ls`")
    output.line()


def _show_expectations(taken: "Snapshot") -> None:
    from dingbus.cli.commands import expect

    if not (standings := taken.standings()):
        return
    expect.show(standings[:_EXPECTATIONS_ON_A_SCREEN])
    if rest := Counter(each.state for each in standings[_EXPECTATIONS_ON_A_SCREEN:]):
        states = ", ".join(f"{count:,} {state}" for state, count in rest.items())
        output.line(f"and {states}: `dingbus expect ls`")
    output.line()


def _show_memory(taken: "Snapshot") -> None:
    from rich.filesize import decimal

    if server := taken.server:
        limit = f"of {decimal(server.max_memory)}" if server.max_memory else "and has no limit"
        output.line(f"Redis uses {decimal(server.used_memory)} {limit}.")


def _show_findings(alike: Sequence[Finding]) -> None:
    for finding in alike[:_FINDINGS_OF_A_KIND]:
        _labelled(finding.outcome, finding.message)
        if finding.fix:
            _labelled("", finding.fix)
        if finding.command:
            output.line(f"{'':<11}{finding.command}")  # Never wrapped, so that it can be pasted.
    if rest := len(alike[_FINDINGS_OF_A_KIND:]):
        _labelled("", f"And {rest:,} more like these; --json lists them all.")


def _labelled(label: str, text: str) -> None:
    head = f"{label.upper() if label == 'fault' else label:<9}"
    width = max(40, shutil.get_terminal_size().columns)
    output.block(
        textwrap.fill(
            safe_line(text),
            width,
            initial_indent=head,
            subsequent_indent=" " * len(head),
            break_on_hyphens=False,
        )
    )


def _summary(findings: Iterable[Finding]) -> str:
    outcomes = [finding.outcome for finding in findings]
    return " and ".join(
        counted(outcomes.count(kind), kind) for kind in ("fault", "warning") if kind in outcomes
    )
