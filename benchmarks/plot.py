"""The comparison with the peers as bars: a row for each fsync setting, a panel for each column."""

from matplotlib.figure import Figure

from benchmarks.common import number
from benchmarks.standings import COLUMNS, LABELS, RATES

_COLOURS = {"dingbus": "#1f6feb", "jetstream": "#bcc3cb", "xadd": "#dde1e6"}
_PEER_COLOUR = "#8b949e"


def draw(summaries, path):
    figure = Figure(figsize=(14, 3 * len(summaries)), layout="constrained")
    rows = figure.subfigures(len(summaries), squeeze=False)[:, 0]
    for row, (fsync, summary) in zip(rows, summaries.items(), strict=True):
        row.suptitle(f"appendfsync {fsync}", x=0.005, ha="left", fontweight="bold")
        columns = [column for column in COLUMNS if summary[column]]
        for axes, column in zip(
            row.subplots(1, len(columns), squeeze=False)[0], columns, strict=True
        ):
            _panel(axes, column, summary[column])
    figure.supxlabel(
        "Lines span the rounds. Bare XADD reaches no handler. "
        "Celery's chunks put 500 events in one message. "
        "JetStream has its own server, and the same settings in both rows.",
        fontsize=9,
    )
    figure.savefig(path, dpi=110)


def _panel(axes, column, samples):
    names = [name for name in LABELS if name in samples]
    # One slow round must not shrink every bar, so a line may run off the panel.
    reach = 1.1 * max(sample.median for sample in samples.values())
    for place, name in enumerate(names):
        sample = samples[name]
        low, high = min(*sample.values, reach), min(max(sample.values), reach)
        axes.barh(place, sample.median, color=_COLOURS.get(name, _PEER_COLOUR))
        axes.hlines(place, low, high, color="black", linewidth=1)
        end = max(high, sample.median) + 0.02 * reach
        axes.text(end, place, number(sample.median), va="center", fontsize=9)
    better = "more is better" if column in RATES else "less is better"
    work, _, unit = COLUMNS[column].rpartition(", ")
    axes.set_title(f"{work}\n{unit}, {better}", fontsize=9)
    axes.set_yticks(range(len(names)), [LABELS[name] for name in names], fontsize=9)
    axes.set(xlim=(0, 1.3 * reach), xticks=[])
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
