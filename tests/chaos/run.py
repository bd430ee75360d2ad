"""One stage of a fault run, from starting its servers to the verdict."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tests.chaos import checker, history, remains, workload
from tests.chaos.fleet import Fleet
from tests.chaos.history import Fault, History, now
from tests.chaos.stages import STAGES, Stage
from tests.support.waiting import wait_until


@dataclass
class Verdict:
    history: History
    breaches: dict[str, list[str]]


def _rounds(stage: Stage) -> Iterator[Callable[[], object]]:
    """Every fault once, in a new order each time."""
    while True:
        faults = stage.faults() + stage.failovers()
        yield from stage.draw.sample(faults, len(faults))


def _wait(fleet: Fleet, condition: Callable[[], bool], seconds: float) -> None:
    wait_until(lambda: fleet.check_alive() or condition(), seconds)


def _wait_for_workers(fleet: Fleet, since: float) -> None:
    for worker in fleet.workers:
        _wait(fleet, lambda worker=worker: worker.has_run_since(since), 60)


def _inject(stage: Stage, fault: Callable[[], object]) -> Fault:
    began = now()
    fault()
    ended = now()
    _wait_for_workers(stage.fleet, ended)
    record = Fault(fault.__name__, began, ended, now() - ended, fault in stage.failovers())
    if record.changes_primary:
        stage.mend()
    return record


def run_stage(
    name: str, folder: Path, *, seed: int, items: int, faults: int, rate: float, say: Callable[[str], None] = print
) -> Verdict:
    """Spreads the faults over the items. The producers go on until both numbers are reached."""
    with ExitStack() as stack:
        stage = STAGES[name](random.Random(f"{seed} {name}"), stack)
        workload.configure(stage.url)
        fleet = stage.fleet = stack.enter_context(Fleet(folder, stage.fleet_url, seed, rate))
        _wait_for_workers(fleet, 0)
        injected = []
        for number, fault in enumerate(islice(_rounds(stage), faults), start=1):
            _wait(fleet, lambda due=items * number / (faults + 1): fleet.items_confirmed >= due, 3600)
            injected.append(record := _inject(stage, fault))
            progress = f"{name} {number}/{faults}, {fleet.items_confirmed:,} items"
            say(f"{progress}: {record.name} for {record.ended - record.began:.1f} s, on in {record.recovery:.1f} s")
        _wait(fleet, lambda: fleet.items_confirmed >= items, 3600)

        found = {"bad_exits": fleet.stop(fleet.producers), "stuck_items": list(remains.stuck_items(stage.url))}
        found["bad_exits"] += fleet.stop(fleet.workers)
        found |= {"damage": list(remains.damage(stage.url)), "leaks": list(remains.leaks(stage))}
    recorded = history.read(folder)
    recorded.faults = injected
    return Verdict(recorded, checker.check(recorded) | {check: each for check, each in found.items() if each})
