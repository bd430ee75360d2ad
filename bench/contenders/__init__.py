"""The queues that are compared. Each runs in processes of its own, on the server at `BENCH_URL`.

A contender is a program with two modes:

- `produce` reads `[action, arguments]` lines and answers each with one line. `add`, `add_many` and
  `add_concurrently` answer with their rate; `send` adds items that carry the moment they are due.
- `work CONCURRENCY` runs a worker with the handler described in `handler.py`.

The Python ones share `__main__.py`; `bullmq.js` is the same program for Node.
"""

import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.lab import Server
from bench.processes import RQPRIO, Child, spawn
from bench.workload import QUEUE
from tests.support.waiting import wait_until


class Drain(NamedTuple):
    rate: float
    server_micros: float
    early_mebibytes: float
    final_mebibytes: float


@dataclass(frozen=True)
class Contender:
    program: tuple[str, ...]
    items: int  # in a drain: about a second's work
    actions: tuple[str, ...] = ("add", "add_many")
    concurrencies: tuple[int, ...] = (1, 8, 50, 200)
    work_command: tuple[str, ...] = ()

    def producer(self, server: Server) -> AbstractContextManager[Child]:
        return spawn([*self.program, "produce"], BENCH_URL=server.url)

    def worker(self, server: Server, concurrency: int, marks: str = "") -> AbstractContextManager[Child]:
        command = self.work_command or (*self.program, "work")
        return spawn([*command, concurrency], BENCH_URL=server.url, RQPRIO_URL=server.url, BENCH_MARKS=marks)

    def drain(self, server: Server, concurrency: int, count: int) -> Drain:
        """Work off `count` waiting items. The first tenth is start-up, and is left out of the rate."""
        warm_up = max(count // 10, 1)
        cpu, connections = server.cpu_micros(), server.connections()
        with self.worker(server, concurrency, marks=f"{warm_up},{count}") as worker:
            started, early = worker.read(), worker.mebibytes()
            ended, final = worker.read(), worker.mebibytes()
        # Until Redis sees the worker go, its blocked pops could swallow the next measurement's items.
        wait_until(lambda: server.connections() <= connections)
        return Drain((count - warm_up) / (ended - started), (server.cpu_micros() - cpu) / count, early, final)


def python(module: str) -> tuple[str, ...]:
    return sys.executable, "-m", __name__, module


WITH_TASKS = ("add", "add_concurrently", "add_many")
CLI_WORKER = (RQPRIO, "work", QUEUE, "bench.contenders.handler:handle_item", "--concurrency")

CONTENDERS = {
    "rq-prio": Contender(python("ours_sync"), 25_000),
    "rq-prio-asyncio": Contender(python("ours_asyncio"), 25_000, WITH_TASKS),
    "rq-prio-batch": Contender(python("ours_batch"), 50_000, (), (200, 1000)),
    "rq-prio-cli": Contender(python("ours_sync"), 25_000, (), work_command=CLI_WORKER),
    "bullmq": Contender(("node", str(Path(__file__).with_name("bullmq.js"))), 25_000, WITH_TASKS),
    "huey": Contender(python("huey"), 4000, ("add",)),
    "dramatiq": Contender(python("dramatiq"), 6000, ("add",)),
    "celery": Contender(python("celery"), 2000),
    "rq": Contender(python("rq"), 600, concurrencies=(1,)),
}
