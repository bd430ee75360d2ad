"""What a worker logs. No line holds a payload."""

import logging
import random
import threading
import time
from typing import Any

from rq_prio.errors import RqPrioError
from rq_prio.storage.stored_item import StoredItem

log = logging.getLogger("rq_prio.worker")

FIELDS = ("event", "queue", "key", "attempt", "seconds")
"""The attributes that a log record may have besides the usual ones."""


def items_of(job: Any) -> list[StoredItem]:
    """A job is what one call of the handler gets: an item, or a batch."""
    return job if isinstance(job, list) else [job]


def without_our_frames(error: BaseException) -> BaseException:
    """Makes the traceback begin in the user's code."""
    trace = error.__traceback__
    while trace and (trace.tb_frame.f_globals.get("__package__") or "").partition(".")[0] in ("rq_prio", "importlib"):
        trace = trace.tb_next
    return error.with_traceback(trace)


def about_job(level: int, event: str, job: Any, words: str, error: BaseException | None = None, **more: float) -> None:
    first, *others = items_of(job)
    name = f"{first.key!r}" + (f" and {len(others)} more" if others else "")
    fields = {"event": event, "queue": first.queue, "key": first.key, "attempt": first.attempt, **more}
    log.log(level, "%s in %s, attempt %d, %s", name, first.queue, first.attempt, words, exc_info=error, extra=fields)


def about_worker(level: int, event: str, queue: str, words: str) -> None:
    log.log(level, "%s", words, extra={"event": event, "queue": queue})


class Outage:
    """Logs one line when Redis goes and one when it is back, and spaces the attempts between them."""

    _FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0

    def __init__(self, queue: str) -> None:
        self._queue = queue
        self._lock = threading.Lock()
        self.began: float | None = None

    def pause_after(self, error: RqPrioError) -> float:
        with self._lock:
            if self.began is None:
                self.began = time.monotonic()
                about_worker(logging.WARNING, "outage", self._queue, f"{error} The worker keeps trying.")
            lasted = time.monotonic() - self.began
        return min(self._FIRST_PAUSE + lasted / 4, self._LONGEST_PAUSE) * random.uniform(0.5, 1)

    def end(self) -> None:
        with self._lock:
            began, self.began = self.began, None
        if began is not None:
            words = f"Redis is back after {time.monotonic() - began:.1f} s."
            about_worker(logging.WARNING, "recovered", self._queue, words)
