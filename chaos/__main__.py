"""`python -m chaos`: run the faults, or check a saved history, and print the verdict."""

import json
import signal
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from chaos import checker, docker, driver, faults, images
from chaos.history import History

_EXAMPLES = 5


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Fixes the faults, their order and their lengths.")
@click.option("--events", default=100_000, help="At least this many.")
@click.option("--faults", "fault_count", type=click.IntRange(0), default=200)
@click.option("--rate", type=click.FloatRange(10), default=160, help="Events a second.")
@click.option("--backlog", type=click.IntRange(1), default=20_000, help="For two recipients each.")
@click.option("--longest-fault", type=click.FloatRange(0.3, 60), default=12, help="Seconds.")
@click.option("--recovery-limit", default=15.0, help="Seconds.")
@click.option("--pull", is_flag=True, help="Use the public base images, not Debian stand-ins.")
@click.option("--folder", type=Path, help="For the history and the logs.  [default: a new one]")
@click.option(
    "--check",
    "saved",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Only check this history.json.",
)
@click.option("--json", "as_json", is_flag=True)
def main(saved: Path | None, recovery_limit: float, as_json: bool, **options: Any) -> None:
    """Kill, pause and cut off a bus under load, then count the damage. Exits 1 if there is any."""
    history = History.load(saved) if saved else _run(**options)
    verdict = checker.check(history, recovery_limit)
    for kind, found in verdict.damage.items():
        for example in found[:_EXAMPLES]:
            print(f"{kind}: {example}", file=sys.stderr)
    figures = {
        "events": sum(each.is_promised for each in history.events),
        "faults": len(history.faults),
        **verdict.counts,
        "repeated_dings": verdict.repeated_dings,
        "stalls": len(verdict.stalls),
    }
    recoveries = _recoveries(verdict)
    if as_json:
        print(json.dumps({**figures, "recoveries": recoveries, "passed": verdict.passed}))
    else:
        for name, figure in figures.items():
            print(f"{name.replace('_', ' '):24}{figure:8,}")
        print(f"\n{'seconds to recover':18}{'faults':>8}{'median':>8}{'longest':>8}")
        for name, row in recoveries.items():
            print(f"{name:18}{row['faults']:8}{row['median']:8.1f}{row['longest']:8.1f}")
        print("\npassed" if verdict.passed else "\nFAILED")
    sys.exit(not verdict.passed)


def _run(
    seed: int, fault_count: int, longest_fault: float, pull: bool, folder: Path | None, **load: Any
) -> History:
    if not docker.compose_command():
        raise click.UsageError("This needs a running Docker engine, and Compose.")
    # So that the containers are removed then, too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = (folder or Path(tempfile.mkdtemp(prefix="dingbus-chaos-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print(f"seed {seed}; the history and the logs go to {folder}", file=sys.stderr)
    plan = faults.plan(seed, fault_count, longest_fault)
    history = driver.run(images.build(pull=pull), folder, plan, seed=seed, **load)
    history.save(folder / "history.json")
    return history


def _recoveries(verdict: checker.Verdict) -> dict[str, dict[str, float]]:
    by_name = defaultdict(list)
    for seconds, fault in verdict.recoveries:
        by_name[fault.name].append(seconds)
        by_name["any"].append(seconds)
    return {
        name: {"faults": len(times), "median": statistics.median(times), "longest": max(times)}
        for name, times in sorted(by_name.items())
    }


main()
