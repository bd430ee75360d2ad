"""The handler of every Python worker.

With `BENCH_MARKS=a,b` it only counts, and prints the time at the a-th and b-th item.
Without, it prints how many seconds after its due moment each item arrived.
"""

import itertools
import os
import time
from typing import Any

MARKS = {int(mark) for mark in os.environ.get("BENCH_MARKS", "").split(",") if mark}
counter = itertools.count(1)


def say(number: float) -> None:
    os.write(1, f"{number}\n".encode())  # some workers redirect sys.stdout to their log


def handle(payload: Any) -> None:
    if not MARKS:
        say(time.monotonic() - payload["due"])
    elif next(counter) in MARKS:
        say(time.monotonic())


def handle_item(item: Any) -> None:
    handle(item.payload)
