"""One tenant floods a queue while two others add an item now and then. How long does each wait?

    python examples/noisy_tenant.py [CHART.svg]

The same work runs twice, and the only difference is `flow=tenant`. The chart needs matplotlib.
"""

import sys
import threading
import time
from statistics import median

from rq_prio import Item, Queue, Worker

FLOOD, WORKERS, ITEM_SECONDS = 800, 4, 0.01
QUIET_ITEMS, QUIET_PAUSE = 20, 0.05
COLOURS = {"noisy": "#9ca3af", "ada": "#2563eb", "grace": "#d97706"}

Waits = dict[str, list[tuple[float, float]]]
"""For each tenant's items: when it started, and how long it had waited."""


def run(with_flows: bool) -> Waits:
    queue, began = Queue("example-tenants"), time.monotonic()
    waits: Waits = {tenant: [] for tenant in COLOURS}

    def submit(tenant: str, count: int) -> None:
        item = {"payload": [tenant, time.monotonic()], "flow": tenant if with_flows else None}
        queue.add_many([item] * count)

    def submit_now_and_then() -> None:
        for _ in range(QUIET_ITEMS):
            for tenant in ("ada", "grace"):
                time.sleep(QUIET_PAUSE / 2)
                submit(tenant, 1)
        queue.close_queue()

    def handle(item: Item) -> None:
        (tenant, added), now = item.payload, time.monotonic()
        waits[tenant].append((now - began, now - added))
        time.sleep(ITEM_SECONDS)

    try:
        submit("noisy", FLOOD)
        threading.Thread(target=submit_now_and_then, daemon=True).start()
        Worker(queue, handle, concurrency=WORKERS).run()
    finally:
        queue.drop()
    return waits


def draw(runs: dict[str, Waits], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (title, waits) in zip(panels, runs.items(), strict=True):
        for tenant, points in waits.items():
            style = "-" if tenant == "noisy" else "o"
            axes.plot(*zip(*points, strict=True), style, color=COLOURS[tenant], markersize=4, label=tenant)
        axes.set_title(title.capitalize(), loc="left", fontweight="bold")
        axes.set_xlabel("When the item started (s)")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("How long it waited (s)")
    panels[0].legend(frameon=False)
    figure.savefig(path)


if __name__ == "__main__":
    runs = {"without flows": run(with_flows=False), "with flows": run(with_flows=True)}
    print("median wait", *(f"{title:>14}" for title in runs))
    for tenant in COLOURS:
        medians = [median(wait for _, wait in waits[tenant]) for waits in runs.values()]
        print(f"{tenant:11}", *(f"{seconds:12.3f} s" for seconds in medians))
    if sys.argv[1:]:
        draw(runs, sys.argv[1])
