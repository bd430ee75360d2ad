"""Keeps worker processes running, and does for them what a blocked or dead process cannot do for itself."""

import contextlib
import json
import logging
import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Literal

from rq_prio.connection.drivers import run_blocking
from rq_prio.errors import RqPrioError
from rq_prio.operations import taking
from rq_prio.operations.address import Address
from rq_prio.storage.settlements import RELEASE
from rq_prio.workers import events, presence, signals
from rq_prio.workers.ledger import Leases, Ledger, Stage, key_of
from rq_prio.workers.lifeline import Lifeline
from rq_prio.workers.options import Options
from rq_prio.workers.programs import how_it_ended
from rq_prio.workers.shift import CLEAN_UP, timeout_ending

STOP_AT_ONCE = signal.SIGQUIT
"""A second SIGTERM would not do, since a service manager may send its first to every process."""

_TICK = 0.25
_BLOCKED_AFTER = 0.6  # A worker's pulse comes four times a second.
_EXITING = 3.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_LAST_CALLS = 2.0


@dataclass
class _Lease:
    """As much of an item as it takes to settle it."""

    lease_token: bytes
    settled: bool = False
    lost: bool = False


class _Child:
    """A worker process, in a session of its own: only the supervisor signals it, and it ends with all it started."""

    def __init__(self, address: Address[Any], options: Options, command: Sequence[str], brief: dict[str, Any]) -> None:
        self._address, self._options = address, options
        self.ledger, self.lifeline = Ledger.create(options.most_held, presence.new_worker_id()), Lifeline()
        inherited = [self.ledger.descriptor, self.lifeline.far_end]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=inherited, start_new_session=True)
        self.pid = self._process.pid
        self.lifeline.tie(self.pid)
        assert self._process.stdin
        # Not in the arguments, which every user can see: a URL may hold a password.
        with contextlib.suppress(BrokenPipeError), self._process.stdin as stdin:
            stdin.write(json.dumps([*inherited, self.ledger.worker_id, brief]).encode())
        self.was_killed_for: Literal["timeout", "stop"] | None = None
        self._listing = presence.Listing(address, options, self.ledger.worker_id, self.pid)
        self._is_frozen, self._continued_at = False, -math.inf
        self._renewal_due = 0.0
        self._ended = threading.Event()
        self.minder = threading.Thread(target=self._mind, name="rq-prio-minder", daemon=True)
        self.minder.start()

    def note(self, status: int) -> int | None:
        """Takes what `waitpid` said of it. Returns its exit status, if it has ended."""
        if os.WIFSTOPPED(status) or os.WIFCONTINUED(status):
            self._is_frozen, self._continued_at = os.WIFSTOPPED(status), time.monotonic()
        else:
            self._process.returncode = os.waitstatus_to_exitcode(status)
        return self._process.returncode

    @property
    def blocked_for(self) -> float:
        """Time spent stopped by a signal is no fault of a handler."""
        return 0 if self._is_frozen else min(self.ledger.silence, time.monotonic() - self._continued_at)

    @property
    def is_busy(self) -> bool:
        return bool(self.ledger.read().tokens)

    def send(self, number: signal.Signals) -> None:
        os.kill(self.pid, number)

    def kill(self, reason: Literal["timeout", "stop"]) -> None:
        self.was_killed_for = self.was_killed_for or reason
        self.lifeline.signal_group(signal.SIGKILL)

    def bury(self) -> None:
        self.lifeline.cut()
        self._ended.set()

    def _mind(self) -> None:
        """In a thread of its own, so that the supervisor never waits for Redis."""
        while not self._ended.wait(min(self._options.lease / 3, 1)):
            if not self._is_frozen:
                with contextlib.suppress(RqPrioError):
                    run_blocking(self._stand_in())
        if self.ledger.stage is not Stage.STARTING:
            with contextlib.suppress(RqPrioError):  # Then the leases run out by themselves.
                run_blocking(self._end_leases(self.ledger.read()))
        self.ledger.close()

    async def _stand_in(self) -> None:
        """It renews for a process that seems well too, since that may get too little of the GIL to do it in time."""
        tokens, is_blocked = self.ledger.read().tokens, self.blocked_for > _BLOCKED_AFTER
        if not tokens or (not is_blocked and time.monotonic() < self._renewal_due):
            return
        self._renewal_due = time.monotonic() + self._options.lease / 4
        held = list(compress(tokens, await taking.extend(self._address, tokens, self._options.lease)))
        if is_blocked and self.ledger.stage is Stage.WORKING:
            await self._listing.report(len(held), [key_of(token) for token in sorted(held)])

    async def _end_leases(self, leases: Leases) -> None:
        tokens, timed_out = leases
        if self.ledger.stage is Stage.WORKING and not self.was_killed_for:
            # It crashed, perhaps of an item. Its leases run out now, which counts as an attempt.
            await taking.extend(self._address, tokens, 0.001, may_shorten=True)
        elif tokens:
            blamed = set(tokens) if self.was_killed_for == "timeout" else timed_out
            blame = timeout_ending(self._options.timeout or 0)
            unsettled: list[Any] = [(_Lease(token), blame if token in blamed else RELEASE) for token in tokens]
            await taking.settle(self._address, unsettled)
        if self.ledger.stage is Stage.WORKING:
            await self._listing.withdraw()


class Supervisor:
    def __init__(
        self,
        address: Address[Any],
        options: Options,
        command: Sequence[str],
        brief: dict[str, Any],
        processes: int,
        heartbeat_file: Path | None,
    ) -> None:
        """`command` starts a worker process. It finds on stdin its ledger, its lifeline, its id and `brief`."""
        self._address, self._options, self._heartbeat_file = address, options, heartbeat_file
        self._new_child: Callable[[], _Child] = lambda: _Child(address, options, command, brief)
        self._children: list[_Child] = []
        self._minders: list[threading.Thread] = []
        self._starts_due = [0.0] * processes
        self._pause = 0.0
        self._has_worked = self._has_failed = self._has_passed_on_stop = False
        self._deadline, self._beat_at = math.inf, -math.inf
        self._rings = SimpleQueue[None]()

    def run(self) -> bool:
        """Returns whether all went well."""
        self._beat()
        signal.signal(signal.SIGCHLD, lambda *_: self._rings.put(None))
        signal.signal(signal.SIGTSTP, self._suspend)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(signal.SIGHUP, lambda *_: self._stop(self._options.grace))
        with signals.heard_by(self._on_signal):
            while self._children or self._starts_due:
                self._pass_on_stop()
                self._start_those_due()
                self._reap()
                for child in self._children:
                    self._look_after(child)
                with contextlib.suppress(OSError):  # A probe that finds the file stale will say so.
                    self._beat()
                if self._children or self._starts_due:
                    self._sleep()
            until = time.monotonic() + _LAST_CALLS
            for minder in self._minders:
                minder.join(max(until - time.monotonic(), 0))
        return not self._has_failed

    def _sleep(self) -> None:
        now = time.monotonic()
        ahead = [moment - now for moment in (self._deadline, *self._starts_due) if moment > now]
        with contextlib.suppress(Empty):
            self._rings.get(timeout=min([_TICK, *ahead]))

    def _on_signal(self) -> None:
        self._stop(self._options.grace if self._deadline == math.inf else 0)

    def _stop(self, grace: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + grace)
        self._rings.put(None)

    def _suspend(self, *_: object) -> None:
        """Ctrl-Z reaches only the supervisor."""
        for child in self._children:
            child.lifeline.signal_group(signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        for child in self._children:
            child.lifeline.signal_group(signal.SIGCONT)

    def _beat(self) -> None:
        if self._heartbeat_file and time.monotonic() >= self._beat_at + 1:
            self._beat_at = time.monotonic()
            self._heartbeat_file.touch()

    def _say(self, level: int, event: str, words: str) -> None:
        events.about_worker(level, event, self._address.path, words)

    def _pass_on_stop(self) -> None:
        if self._deadline == math.inf or self._has_passed_on_stop:
            return
        self._has_passed_on_stop = True
        self._starts_due.clear()
        if not self._has_failed:
            self._say(logging.INFO, "signalled", "Stopping. A second signal hands running items back at once.")
        for child in self._children:
            child.send(signal.SIGTERM)

    def _start_those_due(self) -> None:
        for moment in [moment for moment in self._starts_due if moment <= time.monotonic()]:
            self._starts_due.remove(moment)
            self._children.append(self._new_child())

    def _reap(self) -> None:
        """Any process, since in a container the orphans of killed handlers come to this one."""
        with contextlib.suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
                for child in [child for child in self._children if child.pid == change[0]]:
                    if (status := child.note(change[1])) is not None:
                        self._replace(child, status)

    def _look_after(self, child: _Child) -> None:
        stage, timeout, overdue = child.ledger.stage, self._options.timeout, time.monotonic() - self._deadline
        self._has_worked = self._has_worked or stage is Stage.WORKING
        if stage is Stage.WORKING and timeout and child.blocked_for > timeout + _BLOCKED_AFTER and child.is_busy:
            self._say(logging.WARNING, "timed_out", f"A handler has blocked process {child.pid} past the timeout.")
            child.kill("timeout")
        elif (
            (stage > Stage.WORKING and child.blocked_for > _EXITING)
            or overdue > CLEAN_UP + _LAST_CALLS
            or (overdue >= 0 and (stage is Stage.STARTING or child.ledger.silence > _BLOCKED_AFTER))
        ):
            child.kill("stop")
        elif overdue >= 0 and stage is Stage.WORKING:
            child.send(STOP_AT_ONCE)

    def _replace(self, child: _Child, status: int) -> None:
        stage, is_stopping = child.ledger.stage, self._deadline < math.inf
        self._children.remove(child)
        self._minders = [minder for minder in (*self._minders, child.minder) if minder.is_alive()]
        child.bury()
        self._has_worked = self._has_worked or stage is not Stage.STARTING
        if is_stopping or stage is Stage.RAN_OUT:
            return
        ending = f"Process {child.pid} {how_it_ended(status)}."
        if stage is Stage.REFUSED or (not self._has_worked and status != -signal.SIGKILL):
            if stage is not Stage.REFUSED:
                self._say(logging.ERROR, "died", f"{ending} It had not begun to work.")
            self._has_failed = True
            self._stop(self._options.grace)
            return
        self._say(logging.WARNING, "restarted", f"{ending} Starting another.")
        # An item that kills its process backs off by itself, and must not slow the others down.
        self._pause = min(2 * self._pause + _FIRST_PAUSE, _LONGEST_PAUSE) if stage is Stage.STARTING else 0
        self._starts_due.append(time.monotonic() + self._pause)
