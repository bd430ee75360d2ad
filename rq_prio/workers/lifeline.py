"""Ties a process group to the process that started it, so that not even `kill -9` leaves an orphan."""

import contextlib
import fcntl
import os
import signal


class Lifeline:
    """A pipe. The group's leader inherits `far_end`; the near end closes when this process ends, however it does."""

    def __init__(self) -> None:
        self.far_end, self._near_end = os.pipe()
        self._group: int | None = None

    def tie(self, group: int) -> None:
        self._group = group
        # Linux itself then kills the group, which works while that is stopped or stuck in C.
        if hasattr(fcntl, "F_SETSIG"):
            with contextlib.suppress(ProcessLookupError):
                fcntl.fcntl(self.far_end, fcntl.F_SETOWN, -group)
                fcntl.fcntl(self.far_end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(self.far_end, fcntl.F_SETFL, os.O_ASYNC)

    def signal_group(self, number: signal.Signals) -> None:
        if self._group:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, number)

    def cut(self) -> None:
        """Kills whatever is left of the group."""
        self.signal_group(signal.SIGKILL)
        self._group = None
        os.close(self._near_end)
        os.close(self.far_end)


def die_with(far_end: int) -> None:
    """For a thread of the group's leader, on systems other than Linux."""
    os.read(far_end, 1)
    os.killpg(0, signal.SIGKILL)
