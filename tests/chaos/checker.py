"""Holds a recorded history to the promises. Each check yields one sentence for each breach."""

from collections import defaultdict
from collections.abc import Iterator

from tests.chaos import workload
from tests.chaos.history import History, Run

MOST_RECOVERY = 5.0
# A replica may lag as the fault begins, and a client may stay with the old primary for a second after it.
_BEFORE_FAILOVER, _AFTER_FAILOVER = 0.5, 1.5


def _may_be_undone(history: History, first: float, last: float) -> bool:
    """Whether a failover may have taken back a pop or an ack that happened between the two times."""
    return any(
        first < fault.ended + _AFTER_FAILOVER and last > fault.began - _BEFORE_FAILOVER
        for fault in history.faults
        if fault.changes_primary
    )


def lost_adds(history: History) -> Iterator[str]:
    """No failover excuses this. A key that was added again may skip to a later version."""
    newest: dict[tuple[str, str], int] = {}
    for run in history.runs:
        if run.succeeded:
            newest[run.queue, run.key] = max(run.version, newest.get((run.queue, run.key), -1))
    for add in history.adds:
        if newest.get((add.queue, add.key), -1) < add.version:
            yield f"{add.key} in {add.queue} was confirmed at version {add.version}, which never ran"


def repeated_adds(history: History) -> Iterator[str]:
    for add in history.adds:
        if add.key.endswith(f"-{add.version}") and add.outcome != "added":
            yield f"{add.key} was added once, but the outcome was {add.outcome}"


def stale_acks(history: History) -> Iterator[str]:
    """An accepted ack ends the item. If it has a later lease, the ack was a stale holder's or was forgotten."""
    last_lease: dict[tuple[str, str, int], int] = defaultdict(int)
    for run in history.runs:
        last_lease[run[:3]] = max(last_lease[run[:3]], run.lease_id)
    superseded = {(run.queue, run.lease_id): run for run in history.runs if run.lease_id < last_lease[run[:3]]}
    for ack in history.acks:
        run = superseded.get((ack.queue, ack.lease_id))
        if run and ack.accepted and not _may_be_undone(history, run.ended, ack.known_at):
            yield f"the ack of {run.key} under lease {run.lease_id} was accepted, yet it has a later lease"


def _surely_held(history: History) -> Iterator[tuple[Run, float, float]]:
    """The time for which each lease certainly lasted. The server rounds its start down to a millisecond."""
    for run in history.runs:
        first, last = run.started + 0.001, min(run.ended, run.started + workload.LEASE)
        if first < last and not _may_be_undone(history, first, first):
            yield run, first, last


def _peak(changes: list[tuple[float, float]]) -> float:
    used = peak = 0.0
    for _, change in sorted(changes):
        used += change
        peak = max(peak, used)
    return peak


def quota_peaks(history: History) -> dict[str, tuple[float, int]]:
    """The most that was in use at once, and the limit."""
    changes = defaultdict(list)
    for run, first, last in _surely_held(history):
        for name, amount, limit in workload.quotas_of(run.queue, run.flow, run.seats, run.gpus):
            changes[name, limit] += (first, amount), (last, -amount)
    return {name: (_peak(steps), limit) for (name, limit), steps in changes.items()}


def passed_quotas(history: History) -> Iterator[str]:
    for name, (peak, limit) in quota_peaks(history).items():
        if peak > limit:
            yield f"{peak:g} {name} were in use, over the limit of {limit}"


def double_leases(history: History) -> Iterator[str]:
    changes = defaultdict(list)
    for run, first, last in _surely_held(history):
        changes[run.queue, run.key] += (first, 1), (last, -1)
    for (queue, key), steps in changes.items():
        if _peak(steps) > 1:
            yield f"{key} in {queue} had two leases at once"


def slow_recoveries(history: History) -> Iterator[str]:
    for fault in history.faults:
        if fault.recovery > MOST_RECOVERY:
            yield f"a worker took {fault.recovery:.1f} s to go on after {fault.name}"


def check(history: History) -> dict[str, list[str]]:
    """The breaches, by the name of the check that found them."""
    checks = lost_adds, repeated_adds, stale_acks, passed_quotas, double_leases, slow_recoveries
    return {each.__name__: found for each in checks if (found := list(each(history)))}
