"""Plays a workload against a real queue on a stepped clock, and records who ran when."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

FOR_EVER = 10**9


@dataclass
class Load:
    """From `at`, each of `threads` adds an item, waits until it has run, thinks, and does so again."""

    name: str
    duration: float | Callable[[], float]
    threads: int
    calls: float = math.inf
    think: float = 0
    at: float = 0
    fields: dict = field(default_factory=dict)
    """Arguments of `add`."""
    path: str | None = None
    seats: int | None = None
    """What its work is measured by, if not the seats that it asks for."""


class Run(NamedTuple):
    name: str
    seats: int
    added: float
    start: float
    end: float


def by_flow(load, _number):
    return {"flow": load.name}


def first_in_first_out(_load, _number):
    return {}


def round_robin(_load, number):
    """Every load's nth item goes before any load's next."""
    return {"priority": -number}


class Simulation:
    """At each instant, items end and arrive, and then `workers` take what they can. Time starts at 0."""

    def __init__(self, queue, clock, loads, workers=1000, sharing=by_flow):
        self._queue, self._clock, self._loads, self._sharing = queue, clock, loads, sharing
        self._idle, self._now = workers, 0
        self._events, self._order, self._added = [], itertools.count(), Counter()
        self.runs = []
        for index, load in enumerate(loads):
            self._plan(load.at, "arrive", (index, load.calls, load.threads))

    def _plan(self, delay, kind, detail):
        heapq.heappush(self._events, (self._now + round(delay * 1000), next(self._order), kind, detail))

    def _add(self, index, calls, count):
        load, first = self._loads[index], self._added[index]
        self._added[index] += count
        (self._queue.at(load.path) if load.path else self._queue).add_many(
            {"payload": [index, calls, self._now], **self._sharing(load, first + number), **load.fields}
            for number in range(count)
        )

    def _start(self, item):
        index, _, added = item.payload
        load = self._loads[index]
        duration = round(load.duration() if callable(load.duration) else load.duration, 3)
        seats, now = load.seats or load.fields.get("seats", 1), self._now / 1000
        self.runs.append(Run(load.name, seats, added / 1000, now, now + duration))
        self._idle -= 1
        self._plan(duration, "end", item)
        if cooldown := load.fields.get("cooldown"):
            self._plan(duration + cooldown, "look", None)

    def _step(self):
        ended, arrivals = [], Counter()
        while self._events and self._events[0][0] == self._now:
            _, _, kind, detail = heapq.heappop(self._events)
            if kind == "arrive":
                arrivals[detail[:2]] += detail[2]
            elif kind == "end":
                ended.append(detail)
                index, calls, _ = detail.payload
                if calls > 1:
                    self._plan(self._loads[index].think, "arrive", (index, calls - 1, 1))
        self._queue.ack_many(ended)
        self._idle += len(ended)
        for (index, calls), count in sorted(arrivals.items()):
            self._add(index, calls, count)
        for item in self._queue.pop_many(self._idle, 0, lease=FOR_EVER) if self._idle else []:
            self._start(item)

    def run_until(self, end):
        self._plan(end - self._now / 1000, "look", None)
        while self._now < round(end * 1000):
            self._clock.advance((self._events[0][0] - self._now) / 1000)
            self._now = self._events[0][0]
            self._step()
        return self

    def work(self, start, end):
        """The seat-seconds that each load ran between two times."""
        work = Counter()
        for run in self.runs:
            work[run.name] += run.seats * max(min(run.end, end) - max(run.start, start), 0)
        return work

    def shares(self, start, end):
        work = self.work(start, end)
        return {name: amount / work.total() for name, amount in work.items()}
