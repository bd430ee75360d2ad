"""Gets a command to the primary of its tree, through restarts, failovers and moving slots."""

import random
import re
import textwrap
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import redis
from hiredis import pack_command
from redis import exceptions

from rq_prio.connection import safety
from rq_prio.connection.link import Link, Server
from rq_prio.connection.source import Source
from rq_prio.errors import InvalidInput, QueueFull, RqPrioError, ServerRefused, Unavailable
from rq_prio.storage.scripts import Script

R = TypeVar("R")

PATIENCE = 5.0
"""For how many seconds a call goes on trying."""
FAILURES = (redis.RedisError, exceptions.RedisClusterException, OSError, safety.Unconfirmed)

_ASKING = pack_command((b"ASKING",))
_REFUSALS = (exceptions.AuthenticationError, exceptions.NoPermissionError, exceptions.AuthorizationError)
_ELSEWHERE = (exceptions.ReadOnlyError, exceptions.ClusterDownError, exceptions.MovedError)
_PASSING = re.compile("BUSY|NOREPLICAS|UNBLOCKED|MISCONF|cannot be used with replica|non local key|cluster is down")


class Attempts:
    """Decides after each failure whether to try again, and when."""

    def __init__(self, source: Source, link: Link, patience: float, began: float) -> None:
        self._source, self._link, self._give_up_at = source, link, began + patience
        self._failures = 0
        self.moving_to: tuple[str, int] | None = None

    def _is_final(self, error: Exception, server: Server | None) -> RqPrioError | None:
        text = str(error).partition(" script: ")[0]
        if isinstance(error, _REFUSALS) or "ACL failure" in text or "user executing the script" in text:
            return ServerRefused(f"{self._source} refused the login or a command: {text} Check the user and its ACL.")
        if isinstance(error, exceptions.OutOfMemoryError) or "used memory > 'maxmemory'" in text:
            return QueueFull("Redis is out of memory, and nothing was written. Drain the queue or raise maxmemory.")
        if isinstance(error, exceptions.MovedError) and server and not server.is_cluster:
            return InvalidInput(f"{self._source} is one node of a Cluster. Pass a RedisCluster, or the node's URL.")
        passes = isinstance(error, (*_ELSEWHERE, exceptions.AskError, exceptions.TryAgainError))
        if isinstance(error, redis.ResponseError) and not passes and not _PASSING.search(text):
            return RqPrioError(f"{self._source} answered with an error: {error}")
        return None

    def _unavailable(self, error: Exception) -> Unavailable:
        cause = textwrap.shorten(str(error), 200).rstrip(".") or "no answer in time"
        if isinstance(error, safety.Unconfirmed):
            return Unavailable(f"{self._source} took the write, but may yet lose it: {cause}.")
        return Unavailable(f"{self._source} is unavailable: {cause}. Check that it runs and can be reached.")

    async def after(self, error: Exception, server: Server | None) -> None:
        """Returns when it is time for the next attempt."""
        if isinstance(error, RqPrioError):
            raise error
        if final := self._is_final(error, server):
            raise final from None
        is_moving = isinstance(error, exceptions.AskError) and not isinstance(error, exceptions.MovedError)
        self.moving_to = (error.host, error.port) if is_moving else None  # type: ignore[attr-defined]
        if not is_moving and not isinstance(error, exceptions.TryAgainError):
            await self._link.give_up_on(server)
        # A connection that went stale while idle deserves a second try, however long it took to find out.
        if time.monotonic() >= self._give_up_at and self._failures:
            raise self._unavailable(error) from None
        if self._failures and not is_moving:
            await self._link.driver.sleep(min(0.005 * 2 ** min(self._failures, 8), 0.3) * random.uniform(0.5, 1))
        self._failures += 1


async def persist(source: Source, attempt: Callable[[Link], Awaitable[R]], patience: float = PATIENCE) -> R:
    """Makes attempts at something that is safe to repeat."""
    link = source.link()
    attempts = Attempts(source, link, patience, time.monotonic())
    while True:
        try:
            return await attempt(link)
        except FAILURES as error:
            await attempts.after(error, None)


async def deliver(
    source: Source,
    link: Link,
    script: Script,
    keys: tuple[bytes, ...],
    header: bytes,
    arguments: tuple[Any, ...],
    durability: safety.Durability | None = None,
    patience: float = PATIENCE,
    meanwhile: Callable[[], None] | None = None,
) -> Any:
    """Runs a script, which must be safe to send twice. `meanwhile` is called while the server works."""
    began, attempts, is_loaded = time.monotonic(), None, True
    while True:
        server = line = None
        try:
            moving_to = attempts and attempts.moving_to
            server = (not moving_to and link.routes.get(keys[0])) or await link.server_for(keys[0], moving_to)
            line = server.take_line()
            wire = line.wire
            if began > server.check_due and (durability or server.checks_every_call):
                await safety.check_server(link, line)
            if durability and durability.fsync and not server.can_sync:
                await safety.check_fsync(line)
            if moving_to:
                await wire.send(_ASKING)
                await wire.read()
            start = (b"EVALSHA", script.sha) if is_loaded else (b"EVAL", script.source)
            sharded = b"\1" if server.is_cluster else b"\0"
            await wire.send(pack_command((*start, len(keys), *keys, header + sharded, *arguments)))
            if meanwhile:
                meanwhile()
                meanwhile = None
            reply = await wire.read()
            if durability and (server.has_replica or durability.replicas or durability.fsync):
                await safety.confirm(link, line, durability)
        except BaseException as error:
            # After an error reply the connection is still in step. After anything else it may not be.
            if line and isinstance(error, redis.ResponseError) and not line.server.has_failed:
                line.server.idle_lines.append(line)
            elif line:
                await line.wire.close()
            if isinstance(error, exceptions.NoScriptError):
                is_loaded = False
            elif isinstance(error, FAILURES):
                attempts = attempts or Attempts(source, link, patience, began)
                await attempts.after(error, server)
            else:
                raise
        else:
            if server.has_failed:
                link.routes.pop(keys[0], None)  # Another thread may have set it just as the server failed.
                await wire.close()
            else:
                server.idle_lines.append(line)
            return reply
