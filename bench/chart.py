"""The chart of rq-prio beside other queues."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.report import number
from bench.results import Cell, Results
from bench.targets import DRAINS

OURS, THEIRS = "#2563eb", "#9ca3af"
PANELS = {
    "Bulk adds a second": ("Adds", "bulk add/s"),
    "Single adds a second": ("Adds", "add/s"),
    "One process at its best, items a second": (DRAINS, "best"),
    "One worker at concurrency 1, items a second": (DRAINS, "1"),
    "Server µs an item (less is better)": ("Server cost", "add to ack, µs"),
    "Bytes a waiting item (less is better)": ("Server cost", "bytes an item"),
    "Wake-up p50, ms (less is better)": ("Latency", "wake-up p50, ms"),
    "Delayed item late p99, ms (less is better)": ("Latency", "delayed item late p99, ms"),
}


def draw(results: Results, path: Path) -> bool:
    """Write the chart, and say whether the results held anything to draw."""
    if DRAINS not in results.tables:
        return False
    # The salt keeps the file the same for the same figures.
    with matplotlib.rc_context({"svg.hashsalt": "rq-prio", "font.size": 9}):
        figure = Figure(figsize=(10, 9), layout="constrained")
        for axes, (title, (table, column)) in zip(figure.subplots(4, 2).flat, PANELS.items(), strict=True):
            medians = {row: results.median(Cell(table, row, column)) for row in results.tables.get(table, {})}
            bars = {row: value for row, value in medians.items() if value is not None}
            colours = [OURS if row.startswith("rq-prio") else THEIRS for row in bars]
            drawn = axes.barh(list(bars), list(bars.values()), color=colours)
            axes.bar_label(drawn, [number(value) for value in bars.values()], padding=3)
            axes.set_title(title, loc="left", fontweight="bold")
            axes.set_xticks([])
            axes.tick_params(length=0)
            axes.margins(x=0.15)
            axes.invert_yaxis()
            axes.set_frame_on(False)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Date": None})
    return True
