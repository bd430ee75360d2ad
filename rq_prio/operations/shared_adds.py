"""Lets the single adds of concurrent tasks share round trips, in the order in which they were made."""

import asyncio
from typing import Any

from rq_prio.operations import adding
from rq_prio.operations.address import Address
from rq_prio.records import Added
from rq_prio.storage.entries import Entry

# With more tasks than this, one part of them runs while Redis serves the other.
_MOST_IN_A_CALL = 64


class SharedAdds:
    """For one queue and one event loop."""

    def __init__(self, address: Address[Any]) -> None:
        self.loop = asyncio.get_running_loop()
        self._address = address
        self._is_sending = False
        self._backlog: list[tuple[Entry, asyncio.Future[Added]]] = []
        self._task: asyncio.Task[None] | None = None

    async def add(self, entry: Entry) -> Added:
        if self._is_sending:
            result: asyncio.Future[Added] = self.loop.create_future()
            self._backlog.append((entry, result))
            return await result
        self._is_sending = True
        try:
            return await adding.add(self._address, entry)
        finally:
            self._is_sending = bool(self._backlog)
            if self._backlog:
                self._task = self.loop.create_task(self._send_backlog())

    def _next_batch(self) -> list[Entry]:
        batch: list[Entry] = []
        size = 0
        while len(batch) < min(len(self._backlog), _MOST_IN_A_CALL) and size < adding.MOST_BYTES:
            entry, result = self._backlog[len(batch)]
            if result.cancelled():
                del self._backlog[len(batch)]
            else:
                batch.append(entry)
                size += len(entry[1]) + len(entry[2])
        return batch

    def _refuse(self, count: int, error: Exception) -> None:
        for _, result in self._backlog[:count]:
            if not result.done():
                result.set_exception(error)
        del self._backlog[:count]

    async def _send_backlog(self) -> None:
        try:
            while batch := self._next_batch():
                letters, refusal = await adding.send(self._address, batch)
                for (entry, result), letter in zip(self._backlog, letters, strict=False):
                    if not result.done():
                        result.set_result(Added(entry[0], adding.OUTCOMES[letter]))
                del self._backlog[: len(letters)]
                if refusal:
                    self._refuse(1, refusal)
                if not self._backlog:
                    await asyncio.sleep(0)  # The tasks that were just served may add again.
        except Exception as error:
            self._refuse(len(self._backlog), error)
        finally:
            self._is_sending = False
            for _, result in self._backlog:
                result.cancel()
            self._backlog.clear()
