"""A clock that moves only when a test says so."""


class SteppedClock:
    """For `Queue(clock=)`. It counts whole microseconds, so many small steps add up exactly."""

    def __init__(self, start: int = 1_800_000_000) -> None:
        self._microseconds = start * 10**6

    def __call__(self) -> float:
        return self._microseconds / 10**6

    def advance(self, seconds: float) -> None:
        self._microseconds += round(seconds * 10**6)
