"""Waiting for a condition instead of sleeping and hoping."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(
    condition: Callable[[], T],
    timeout: float = 20,
    *,
    ignoring: type[Exception] | tuple[type[Exception], ...] = (),
) -> T:
    """Return the first truthy result of `condition`. Errors in `ignoring` count as "not yet"."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while True:
        last_error = None
        try:
            if result := condition():
                return result
        except ignoring as error:
            last_error = error
        if time.monotonic() > deadline:
            raise AssertionError(f"{condition} did not hold within {timeout} s") from last_error
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
