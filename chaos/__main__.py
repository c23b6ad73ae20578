"""`python -m chaos`: run the faults, or check a saved history, and print the verdict."""

import json
import signal
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from chaos import checker, cluster, docker, driver, failovers, faults, images
from chaos.history import Fault, History

_EXAMPLES = 5


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Fixes the faults, their order and their lengths.")
@click.option("--events", default=100_000, help="At least this many.")
@click.option("--faults", "fault_count", type=click.IntRange(0), default=200)
@click.option("--overlap", is_flag=True, help="Strike Redis while the hosts are struck.")
@click.option(
    "--failovers",
    "failover_count",
    type=click.IntRange(1),
    help="In place of --faults: run a replicated bus through this many.",
)
@click.option("--without-rule", is_flag=True, help="Let a reply count before it is replicated.")
@click.option("--rate", type=click.FloatRange(10), default=160, help="Events a second.")
@click.option("--backlog", type=click.IntRange(1), default=20_000, help="For two recipients each.")
@click.option("--longest-fault", type=click.FloatRange(0.3, 60), default=12, help="Seconds.")
@click.option("--recovery-limit", default=15.0, help="Seconds.")
@click.option("--silence-limit", default=10.0, help="Seconds without a receipt, in a failover.")
@click.option("--pull", is_flag=True, help="Use the public base images, not Debian stand-ins.")
@click.option("--folder", type=Path, help="For the history and the logs.  [default: a new one]")
@click.option(
    "--check",
    "saved",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Only check this history.json.",
)
@click.option("--json", "as_json", is_flag=True)
def main(
    saved: Path | None, recovery_limit: float, silence_limit: float, as_json: bool, **options: Any
) -> None:
    """Kill, pause and cut off a bus under load, then count the damage. Exits 1 if there is any."""
    history = History.load(saved) if saved else _run(**options)
    verdict = checker.check(history, recovery_limit)
    if silences := failovers.silences(history):
        verdict.damage["long_silences"] = [each for each in silences if each[0] > silence_limit]
    for kind, found in verdict.damage.items():
        for example in found[:_EXAMPLES]:
            print(f"{kind}: {example}", file=sys.stderr)
    figures = {
        "events": sum(each.is_promised for each in history.events),
        "faults": len(history.faults),
        "failovers": sum(each.name in failovers.FAILOVERS for each in history.faults),
        **verdict.counts,
        "repeated_dings": verdict.repeated_dings,
        "stalls": len(verdict.stalls),
    }
    times = {"recoveries": _by_fault(verdict.recoveries), "silences": _by_fault(silences)}
    if as_json:
        print(json.dumps({**figures, **times, "passed": verdict.passed}))
    else:
        for name, figure in figures.items():
            print(f"{name.replace('_', ' '):24}{figure:8,}")
        _print_times("seconds to recover", times["recoveries"])
        _print_times("seconds to a receipt", times["silences"])
        print("\npassed" if verdict.passed else "\nFAILED")
    sys.exit(not verdict.passed)


def _run(
    seed: int,
    fault_count: int,
    overlap: bool,
    failover_count: int | None,
    without_rule: bool,
    longest_fault: float,
    pull: bool,
    folder: Path | None,
    **load: Any,
) -> History:
    if without_rule and not failover_count:
        raise click.UsageError("Only a replicated bus has the rule: add --failovers.")
    if not docker.compose_command():
        raise click.UsageError("This needs a running Docker engine, and Compose.")
    # So that the containers are removed then, too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = (folder or Path(tempfile.mkdtemp(prefix="dingbus-chaos-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print(f"seed {seed}; the history and the logs go to {folder}", file=sys.stderr)
    if failover_count:
        plan = failovers.plan(seed, failover_count, longest_fault)
    else:
        plan = faults.plan(seed, fault_count, longest_fault, overlap=overlap)
    starting = cluster.running(
        images.build(pull=pull), folder, replicated=bool(failover_count), with_rule=not without_rule
    )
    history = driver.run(starting, plan, seed=seed, **load)
    history.save(folder / "history.json")
    return history


def _by_fault(times: Sequence[tuple[float, Fault]]) -> dict[str, dict[str, float]]:
    by_name = defaultdict(list)
    for seconds, fault in times:
        by_name[fault.name].append(seconds)
        by_name["any"].append(seconds)
    return {
        name: {"faults": len(each), "median": statistics.median(each), "longest": max(each)}
        for name, each in sorted(by_name.items())
    }


def _print_times(title: str, rows: dict[str, dict[str, float]]) -> None:
    if rows:
        print(f"\n{title:20}{'faults':>8}{'median':>8}{'longest':>8}")
    for name, row in rows.items():
        print(f"{name:20}{row['faults']:8}{row['median']:8.1f}{row['longest']:8.1f}")


main()
