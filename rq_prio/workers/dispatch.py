"""The scheduling of a worker: which runner calls the handler, and which goes to Redis.

Runners are threads or tasks, and all alike. One that is free starts a leased job if there is one, else makes an
exchange if that is worth it, else parks. Before it blocks it summons another for whatever it leaves undone. So quick
handlers run back to back on one runner, and neither a leased item nor an ack waits behind a slow one.

A slot is free, reserved by an exchange, or holds a job that is ready, running or finished.
"""

import contextlib
import logging
import math
import threading
from asyncio import CancelledError
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from rq_prio import renewal
from rq_prio.errors import InvalidInput, RqPrioError, ServerRefused
from rq_prio.operations import reading
from rq_prio.operations.address import Address
from rq_prio.operations.taking import Settlement, Taker
from rq_prio.storage import settlements
from rq_prio.storage.settlements import ACK, RELEASE, Ending
from rq_prio.storage.stored_item import StoredItem
from rq_prio.workers import events
from rq_prio.workers.crews import Crew
from rq_prio.workers.ledger import Ledger
from rq_prio.workers.options import Options

PATIENCE = 0.5
"""For how long one call to Redis goes on trying. After that it is an outage."""

_SLICE = 0.2  # A blocked thread cannot be interrupted, so it waits this long at a time.
_IDLE_CHECK_EVERY = 0.5
_SLOW = 0.005
_FEWEST_TO_SPLIT = 32

Finished = tuple[Any, Ending]


class Runner:
    __slots__ = ("cut_short", "interrupt", "job", "since")

    def __init__(self) -> None:
        self.job: Any = None
        self.since = 0.0
        self.cut_short: Finished | None = None
        """A job that ends in this way, whatever its handler still does."""
        self.interrupt: Callable[[], object] | None = None

    def is_cut_short(self, job: Any) -> bool:
        cut_short = self.cut_short
        return bool(cut_short and cut_short[0] is job)

    def cut(self, job: Any, ending: Ending) -> None:
        """Cancels a task. A thread can only be told."""
        self.cut_short = (job, ending)
        self.tell_handler()
        if self.interrupt:
            self.interrupt()

    def tell_handler(self) -> None:
        if cut_short := self.cut_short:
            for item, _ in settlements_of([cut_short]):
                item.lost = True


def settlements_of(finished: Sequence[Finished]) -> list[Settlement]:
    return [(item, ending) for job, ending in finished for item in events.items_of(job) if not item.settled]


class Dispatcher:
    def __init__(
        self, address: Address[Any], options: Options, crew: Crew, ledger: Ledger | None, alert: Callable[[], None]
    ) -> None:
        """`alert` is called when the dispatcher stops by itself, and whenever it gets on with stopping."""
        self._address, self._options, self._crew, self._ledger, self._alert = address, options, crew, ledger, alert
        self._outage = events.Outage(address.path)
        self.held: set[StoredItem] = set()
        self.ready: deque[Any] = deque()
        self.finished: deque[Finished] = deque()
        self.runners: list[Runner] = []
        self.is_stopping = self.is_over = False
        self.ran_out: str | None = None
        """Why there is no more work, once that is so."""
        self.failure: BaseException | None = None

        # The lock guards the counts below and `held`. Each operation of a deque is atomic by itself.
        self._lock, self._bell = threading.Lock(), crew.new_bell()
        self._parked = self._summoned = 0
        self._free = slots = options.concurrency
        # With the slots in two halves, Redis works on one while Python works on the other.
        self._most_at_once = slots if slots < _FEWEST_TO_SPLIT else math.ceil(slots / 2)
        # Only the watcher waits for work. The courier carries acks meanwhile.
        self._watcher, self._courier = (Taker(address, options.lease, options.host, options.capacity) for _ in "wc")
        self._at_hand = {self._watcher, self._courier}
        self._has_backlog = False
        self._idle_check_at = 0.0

    def start(self) -> None:
        self._summon(1)

    def end(self) -> None:
        """From here on no job is started and no exchange begun."""
        with self._lock:
            self.is_stopping = self.is_over = True
            for _ in range(self._parked):
                self._bell.ring()

    def give_up_ready(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self.finished.append((self.ready.popleft(), RELEASE))

    def fail(self, failure: BaseException) -> None:
        self.failure, self.is_stopping = self.failure or failure, True
        self._alert()

    def snapshot(self) -> list[StoredItem]:
        """The items whose leases have not been ended."""
        with self._lock:
            return [item for item in self.held if not item.settled]

    @property
    def is_exchanging(self) -> bool:
        return len(self._at_hand) < 2

    def _summon(self, count: int) -> None:
        """Sees to it that `count` runners are about to look for something to do."""
        with self._lock:
            while self._summoned < count and not self.is_over:
                if self._parked:
                    self._parked -= 1
                    self._bell.ring()
                elif len(self.runners) < self._options.concurrency:
                    self.runners.append(runner := Runner())
                    runner.interrupt = self._crew.spawn(self._serve(runner))
                else:  # Whatever a runner does takes a slot, so one of them is between two things.
                    return
                self._summoned += 1

    def _due_taker(self) -> Taker[Any] | None:
        """The taker with which an exchange is worth making now."""
        if self.finished or (self._free and not self.is_stopping):
            if self._watcher in self._at_hand:
                return self._watcher
            if self._courier in self._at_hand and (self.finished or self._has_backlog):
                return self._courier
        return None

    async def _serve(self, runner: Runner) -> None:
        ready, finished, lock = self.ready, self.finished, self._lock
        try:
            with lock:
                self._summoned -= 1
            while not self.is_over:
                if ready:
                    await self._run_jobs(runner)
                with lock:
                    if self.is_over:
                        return
                    if taker := self._due_taker():
                        self._at_hand.remove(taker)
                        done = [finished.popleft() for _ in range(len(finished))]
                        free = self._free + len(done)
                        slots = min(free, self._most_at_once)
                        self._free = free - slots
                    elif ready:
                        continue
                    else:
                        self._parked += 1
                if taker:
                    await self._exchange(taker, done, slots)
                    del done  # Or a parked runner would keep the payloads alive.
                else:
                    await self._bell.wait()
                    with lock:
                        self._summoned -= 1
        except Exception as error:
            self.fail(error)

    async def _run_jobs(self, runner: Runner) -> None:
        """Returns when no job is ready, or after a slow one, whose ack then goes first."""
        ready, begin, is_preemptive, now = self.ready, self._crew.begin, self._crew.is_preemptive, monotonic()
        while ready:
            try:
                job = ready.popleft()
            except IndexError:  # Another thread was quicker.
                return
            runner.since, runner.job, ending = now, job, ACK
            if is_preemptive and not self._summoned and (ready or self._due_taker()):
                self._summon(1)
            try:
                if rest := begin(job):
                    if ready or self._due_taker():
                        self._summon(len(ready) + 1)
                    await rest
            except GeneratorExit:
                raise
            except BaseException as error:
                ending = self._ending_after(error, runner)
            runner.job = None
            if runner.cut_short:
                ending = runner.cut_short[1] if runner.cut_short[0] is job else ending
                runner.cut_short = None
            self.finished.append((job, ending))
            now = monotonic()
            if now - runner.since > _SLOW:
                if self._ledger:
                    self._ledger.pulse()
                return

    def _ending_after(self, error: BaseException, runner: Runner) -> Ending:
        if isinstance(error, CancelledError) and (runner.cut_short or self._crew.is_cancelled()):
            return RELEASE
        trace = error.__traceback__
        while trace and trace.tb_next and trace.tb_frame.f_globals.get("__package__") == __package__:
            trace = trace.tb_next
        error = error.with_traceback(trace)
        events.about_job(logging.WARNING, "failed", runner.job, "failed.", error)
        return settlements.retry(error=error)

    async def _exchange(self, taker: Taker[Any], done: list[Finished], slots: int) -> None:
        """Ends the leases of `done` and fills `slots`, however long Redis is away. The watcher waits for work."""
        if self.ready or (self._free and self._due_taker()):
            self._summon(1)
        batch, is_watcher, items = self._options.batch, taker is self._watcher, list[StoredItem]()
        ended = [item for job, _ in done for item in job] if batch else [job for job, _ in done]
        unsettled = settlements_of(done) if batch else [each for each in done if not each[0].settled]
        while True:
            wanted = 0 if self.is_stopping else slots * (batch or 1)
            try:
                items = await taker.exchange(unsettled, wanted, will_wait=is_watcher and wanted > 0, patience=PATIENCE)
                if self._outage.began:
                    self._outage.end()
                for item, ending in unsettled:
                    if item.lost and ending is not RELEASE:
                        events.about_job(logging.WARNING, "lost", item, "ended after its lease was gone.")
                if items or not wanted:
                    break
                if taker.is_closed:
                    self._run_out("The queue is closed and drained.")
                if not is_watcher:
                    break
                self._has_backlog, ended, unsettled = False, self._forget(ended), []
                slots = await self._await_work(slots)
            except (ServerRefused, InvalidInput) as error:
                self.fail(error)
                break
            except RqPrioError as error:
                unsettled = [each for each in unsettled if not each[0].settled]
                await self._sit_out(self._outage.pause_after(error), has_acks=bool(unsettled))
            if self.is_over or (self.is_stopping and not unsettled):
                break
        if items and monotonic() - items[0]._origin.asked_at > self._options.lease / 2:
            # The reply lay unread, as when a handler holds the GIL. Somebody else may have these items by now.
            items = await self._still_held(items, taker)
        if self.is_stopping:
            await self._hand_back(items, taker)
            items = []
        self._take_in(taker, ended, slots, items)

    def _take_in(self, taker: Taker[Any], ended: list[StoredItem], slots: int, items: list[StoredItem]) -> None:
        batch = self._options.batch
        jobs = [items[start : start + batch] for start in range(0, len(items), batch)] if batch else items
        with self._lock:
            self.held.difference_update(ended)
            self.held.update(items)
            if self._ledger:
                self._ledger.record(items, self.held)
            self.ready.extend(jobs)
            self._free += slots - len(jobs)
            self._has_backlog, self._idle_check_at = len(jobs) == slots, 0
            self._at_hand.add(taker)
        if self.is_stopping:
            self._alert()

    def _forget(self, ended: list[StoredItem]) -> list[StoredItem]:
        with self._lock:
            self.held.difference_update(ended)
            if self._ledger:
                self._ledger.record([], self.held)
        ended.clear()
        return ended

    async def _still_held(self, items: list[StoredItem], taker: Taker[Any]) -> list[StoredItem]:
        try:
            await renewal.renew(items)
        except RqPrioError:
            return []
        held = [item for item in items if not item.lost]
        await self._hand_back([item for item in items if item.lost], taker)
        return held

    async def _hand_back(self, unstarted: list[StoredItem], taker: Taker[Any]) -> None:
        with contextlib.suppress(RqPrioError):  # Then the leases run out by themselves.
            if unstarted:
                await taker.exchange([(item, RELEASE) for item in unstarted], 0, patience=PATIENCE)
        await taker.leave()

    async def _await_work(self, slots: int) -> int:
        """Keeps one slot while it waits, so that it can act on a wake-up. Returns how many it has afterwards."""
        with self._lock:
            self._free += slots - 1
        try:
            while not self.is_stopping:
                if self._options.until_idle and not self.held and await self._is_idle():
                    self._run_out("Nothing is ready or running.")
                elif await self._watcher.wait(_SLICE):
                    break
        except RqPrioError:  # The next exchange meets it too, and deals with it.
            pass
        with self._lock:
            more = min(self._free, self._most_at_once - 1)
            self._free -= more
        return 1 + more

    async def _is_idle(self) -> bool:
        if monotonic() < self._idle_check_at:
            return False
        self._idle_check_at = monotonic() + _IDLE_CHECK_EVERY
        stats = await reading.summary(self._address)
        return not stats.leased and (stats.paused or not stats.ready)

    def _run_out(self, reason: str) -> None:
        self.ran_out, self.is_stopping = reason, True
        self._alert()

    async def _sit_out(self, seconds: float, has_acks: bool) -> None:
        until = monotonic() + seconds
        while (left := until - monotonic()) > 0 and not self.is_over and (has_acks or not self.is_stopping):
            await self._address.source.driver.sleep(min(left, _SLICE))
