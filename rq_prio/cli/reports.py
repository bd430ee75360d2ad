"""`rqprio stats`, `tree` and `hosts`."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from rq_prio.cli.context import open_queue, open_queue_or_all
from rq_prio.cli.output import note, print_json
from rq_prio.cli.parameters import json_option, optional_queue_argument
from rq_prio.phrases import quantity
from rq_prio.records import Stats

if TYPE_CHECKING:
    from rq_prio.cli.tables import Cell

_NO_QUEUES = "There are no queues yet. `rqprio enqueue QUEUE PAYLOAD` makes one."


def _subtrees(path: str | None) -> list[Stats]:
    """Parents first, and each followed by all that is below it."""
    nodes = [node for queue in open_queue_or_all(path) for node in (queue.stats(), *queue.descendants())]
    return sorted(nodes, key=lambda node: node.queue.split("."))


@click.command()
@optional_queue_argument
@json_option
def stats(path: str | None, as_json: bool) -> None:
    """Show counts, the busiest flows and the workers of a queue, or of all queues.

    A queue's counts include those of the queues below it.

    \b
      rqprio stats
      rqprio stats emails --json | jq .ready
    """
    if as_json:
        return print_json(list(map(asdict, _subtrees(None))) if path is None else asdict(open_queue(path).stats()))
    if not (nodes := _subtrees(path)):
        return note(_NO_QUEUES)
    from rq_prio.cli.stats_tables import flows_table, queues_table, workers_table
    from rq_prio.cli.tables import show

    parts = [queues_table((node, {">ADDED": node.added, ">ACKED": node.acked}) for node in nodes)]
    flows = nodes[0].flows if path and any(flow.name for flow in nodes[0].flows) else []
    workers = [worker for node in nodes for worker in node.workers]
    show(*parts, *([flows_table(flows)] if flows else []), *([workers_table(workers)] if workers else []))
    if 0 < len(flows) < nodes[0].flow_count:
        note(f"These are the busiest of {nodes[0].flow_count:,} flows; `rqprio flow {path}` lists more.")
    return None


def _branches(paths: list[str]) -> Iterator[str]:
    """Each path's last part, after the lines that join it to its parent."""
    last_child = {path.rpartition(".")[0]: path for path in paths}
    indents: dict[str, str] = {}
    tee, corner, line = ("├─ ", "└─ ", "│  ") if sys.stdout.isatty() else ("|- ", "`- ", "|  ")
    for path in paths:
        parent, _, name = path.rpartition(".")
        if parent not in indents:
            indents[path] = ""
            yield path
        else:
            is_last = last_child[parent] == path
            indents[path] = indents[parent] + ("   " if is_last else line)
            yield indents[parent] + (corner if is_last else tee) + name


def _amount(amounts: dict[str, float], resource: str) -> str | None:
    return quantity(amounts[resource]) if resource in amounts else None


@click.command()
@optional_queue_argument
@json_option
def tree(path: str | None, as_json: bool) -> None:
    """Draw queues as a tree, with what each uses against its guarantee and its max.

    A bar is full at the tightest max on the way from the root, else at the guarantee.

    \b
      rqprio tree org
    """
    nodes = _subtrees(path)
    if as_json:
        return print_json([asdict(node) for node in nodes])
    if not nodes:
        return note(_NO_QUEUES)
    from rq_prio.cli.stats_tables import flags
    from rq_prio.cli.tables import bar, show, table

    rows: list[list[Cell]] = []
    for node, branch in zip(nodes, _branches([node.queue for node in nodes]), strict=True):
        label = f"{branch} ({flags(node)})" if flags(node) else branch
        counts: list[Cell] = [label, node.ready + node.delayed, node.leased]
        resources = sorted({*node.max, *node.guaranteed, *(node.used.keys() - {"seats"})})
        for resource in resources:
            used, full = node.used.get(resource, 0), (node.guaranteed | node.effective_max).get(resource)
            limits = _amount(node.guaranteed, resource), _amount(node.max, resource)
            rows.append([*counts, resource, quantity(used), *limits, bar(used, full)])
            counts = [_continued(branch), " ", " "]
        if not resources:
            rows.append(counts)
    return show(table(["QUEUE", ">WAITING", ">LEASED", "RESOURCE", ">USED", ">GUARANTEED", ">MAX", ""], rows))


def _continued(branch: str) -> str:
    """The lines of a branch, as they go on in the row below it."""
    lines = branch.rpartition(" ")[0]
    return lines.translate(str.maketrans("├└─`-", "│    ")) or " "


@click.command()
@optional_queue_argument
@json_option
def hosts(path: str | None, as_json: bool) -> None:
    """List the live hosts of a tree, or of all trees, with their use and capacity.

    A host is a worker's --host and --capacity.

    \b
      rqprio hosts org
    """
    found = [(queue.path.partition(".")[0], host) for queue in open_queue_or_all(path) for host in queue.hosts()]
    if as_json:
        return print_json([asdict(host) | {"tree": root} for root, host in found])
    if not found:
        return note("There are no live hosts. A worker declares one with --capacity.")
    from rq_prio.cli.tables import bar, show, table

    rows: list[list[Cell]] = []
    for root, host in found:
        names: list[Cell] = [host.name, root, host.running]
        for resource, capacity in sorted(host.capacity.items()):
            used = host.used.get(resource, 0)
            rows.append([*names, resource, quantity(used), quantity(capacity), bar(used, capacity)])
            names = [" "] * 3
        if not host.capacity:
            rows.append(names)
    return show(table(["HOST", "TREE", ">RUNNING", "RESOURCE", ">USED", ">CAPACITY", ""], rows))
