"""Ten million waiting items against 100,000. It takes minutes and about 4 GB, so it runs only when named."""

from collections.abc import Iterator
from functools import partial

from bench.lab import Case, Lab, Server
from bench.probes import compare, fill, throughput
from bench.results import Figure
from rq_prio import Queue


def watched_fill(count: int, server: Server) -> None:
    server.watch_scripts()
    fill(server, count)


def longest_script(server: Server, _queue: Queue) -> dict[str, float]:
    return {"longest script, ms": server.longest_script_ms()}


def ten_million(lab: Lab) -> Iterator[Figure]:
    count = lab.size(100_000)
    setups = {"100,000": partial(watched_fill, count), "ten million": partial(watched_fill, 100 * count)}
    return compare(lab, "Huge backlog", setups, throughput, last=longest_script)


CASES: dict[str, Case] = {"ten million": ten_million}
