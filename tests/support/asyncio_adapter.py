"""Lets a test that is written for `Queue` run against `AsyncQueue`, from any number of threads."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable
from typing import Any, Self

from rq_prio import AsyncItem, AsyncQueue
from rq_prio.async_queue import Pages


class LoopThread:
    """An event loop that runs in the background until the block ends."""

    def __enter__(self) -> Self:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._runner.close()

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        async def result() -> Any:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(result(), self._loop).result()

    def adapt(self, value: Any) -> Any:
        if isinstance(value, Pages):
            return iter(self.adapt(self.wait_for(value)))
        if inspect.isawaitable(value):
            return self.adapt(self.wait_for(value))
        if isinstance(value, list):
            return [self.adapt(each) for each in value]
        if isinstance(value, AsyncQueue):
            return AdaptedQueue(value, self)
        return Adapted(value, self) if isinstance(value, AsyncItem) else value


class Adapted:
    """Its methods block until the loop has run those of `target`."""

    def __init__(self, target: Any, loop: LoopThread) -> None:
        self.target, self._loop = target, loop

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.target, name)
        if inspect.ismethod(value):
            return lambda *arguments, **options: self._loop.adapt(value(*arguments, **options))
        return value

    def __repr__(self) -> str:
        return repr(self.target)

    def __enter__(self) -> Self:
        self._loop.wait_for(self.target.__aenter__())
        return self

    def __exit__(self, *exception: object) -> Any:
        return self._loop.wait_for(self.target.__aexit__(*exception))


class AdaptedQueue(Adapted):
    def ack_many(self, items: Any) -> None:
        self._loop.wait_for(self.target.ack_many([getattr(item, "target", item) for item in items]))

    def __contains__(self, key: str) -> bool:
        return self.contains(key)

    def __len__(self) -> int:
        return self.size()

    def __bool__(self) -> bool:
        return bool(self.target)
