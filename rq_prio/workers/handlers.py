"""Finding a handler, telling its kind, and wrapping it."""

import functools
import importlib
import inspect
import logging
import operator
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rq_prio import tracing, units
from rq_prio.errors import InvalidInput
from rq_prio.workers import events
from rq_prio.workers.crews import Handler


def _function_of(handler: Any) -> Any:
    while isinstance(handler, functools.partial):
        handler = handler.func
    return handler if inspect.isroutine(handler) else type(handler).__call__


def is_async(handler: Handler) -> bool:
    return inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(_function_of(handler))


def checked(handler: Any) -> Handler:
    """Refuses what would fail on every item, or ack it without having run."""
    if not callable(handler):
        raise InvalidInput(f"The handler must be a function that takes an item, not {units.shown(handler)}.")
    name, function = getattr(handler, "__name__", type(handler).__name__), _function_of(handler)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput(f"The handler {name} is a generator, so calling it would run nothing.")
    try:
        inspect.signature(handler, follow_wrapped=False).bind(None)
    except TypeError as error:
        raise InvalidInput(f"The handler {name} must take one argument, the item: {error}.") from None
    except ValueError:  # Some built-in functions do not tell their signature.
        pass
    return handler  # type: ignore[no-any-return]


def load(name: str) -> Handler:
    """From `module:function`. Whatever importing the module raises comes through."""
    module, _, attributes = name.partition(":")
    return checked(operator.attrgetter(attributes)(importlib.import_module(module)))


@contextmanager
def _observed(job: Any) -> Iterator[None]:
    began, first = time.monotonic(), events.items_of(job)[0]
    with ExitStack() as stack:
        if tracing.is_set_up():
            stack.enter_context(tracing.processing(first.queue, first.key, first.trace))
        yield
    seconds = round(time.monotonic() - began, 6)
    events.about_job(logging.DEBUG, "finished", job, f"finished in {seconds:.3f} s.", seconds=seconds)


def _is_observed() -> bool:
    """Decided once for a run, so that a worker that nobody observes pays nothing for an item."""
    return tracing.is_set_up() or events.log.isEnabledFor(logging.DEBUG)


def for_threads(handler: Handler) -> Handler:
    def observe(job: Any) -> Any:
        with _observed(job):
            return handler(job)

    return observe if _is_observed() else handler


def for_tasks(handler: Handler) -> Handler:
    async def call(job: Any) -> None:
        if inspect.isawaitable(result := handler(job)):
            await result

    async def observe(job: Any) -> None:
        with _observed(job):
            await call(job)

    return observe if _is_observed() else handler if inspect.iscoroutinefunction(handler) else call
