"""The program around a Python contender: a module with `add`, `work` and, if it can, `add_many`."""

import asyncio
import json
import sys
import time
from importlib import import_module
from types import ModuleType

from bench.contenders.handler import say
from bench.workload import Job, Stopwatch, chunks, jobs, outcome


class Producer:
    def __init__(self, queue: ModuleType) -> None:
        self.queue = queue

    async def add(self, count: int, payload: Job) -> float:
        return await self.add_concurrently(count, payload, tasks=1)

    async def add_concurrently(self, count: int, payload: Job, tasks: int = 100) -> float:
        rest = iter(list(jobs(count)))

        async def add_rest() -> None:
            for job in rest:
                await outcome(self.queue.add(payload, priority=job["priority"]))

        watch = Stopwatch()
        await asyncio.gather(*(add_rest() for _ in range(tasks)))
        return watch.rate(count)

    async def add_many(self, count: int, payload: Job) -> float:
        if not hasattr(self.queue, "add_many"):
            return await self.add(count, payload)
        prepared = list(chunks(jobs(count, lambda _: {"payload": payload})))
        watch = Stopwatch()
        for chunk in prepared:
            await outcome(self.queue.add_many(chunk))
        return watch.rate(count)

    async def send(self, delays: list[float], gap: float, payload: Job) -> float:
        for delay in delays:
            await asyncio.sleep(gap)
            stamped = {**payload, "due": time.monotonic() + delay}
            await outcome(self.queue.add(stamped, priority=1, delay=delay or None))
        return len(delays)

    async def serve(self) -> None:
        for line in sys.stdin:
            action, arguments = json.loads(line)
            say(await getattr(self, action)(**arguments))


if __name__ == "__main__":
    contender = import_module(f"bench.contenders.{sys.argv[1]}")
    if sys.argv[2] == "work":
        contender.work(int(sys.argv[3]))
    else:
        asyncio.run(Producer(contender).serve())
