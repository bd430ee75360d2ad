"""Whether a server can keep our data, and whether a write has reached its replicas and its disk."""

import logging
import time
from typing import NamedTuple

import redis
from hiredis import pack_command

from rq_prio.connection.link import Line, Link
from rq_prio.errors import ServerRefused

log = logging.getLogger("rq_prio")

RECHECK_AFTER = 5.0
# A primary that loses its replicas may be one that a failover is leaving behind. This outlasts a failover.
_MISS_REPLICAS_FOR = 30.0
_WAIT_MILLISECONDS = 1500
_INFO = pack_command((b"INFO", b"memory", b"replication"))


class Durability(NamedTuple):
    replicas: int | None = None
    """None: one, where the server has any."""
    fsync: bool = False


class Unconfirmed(Exception):
    """The write was made, but too few copies of it are known."""


async def check_server(link: Link, line: Line) -> None:
    await line.wire.send(_INFO)
    try:
        text = (await line.wire.read()).decode(errors="replace")
    except redis.exceptions.NoPermissionError:
        text = ""
        if line.checked_at is None:
            log.warning("The ACL forbids INFO, so the eviction policy and the replicas cannot be checked.")
    except redis.ResponseError as error:
        if "unknown command" not in str(error):
            raise
        text = ""
    info = dict(row.split(":", 1) for row in text.splitlines() if ":" in row)
    policy = info.get("maxmemory_policy", "")
    if policy.startswith("allkeys") and info.get("maxmemory") != "0":
        raise ServerRefused(
            f"Redis may evict the queue's keys: its maxmemory-policy is {policy}. Set maxmemory-policy to noeviction."
        )
    line.checked_at = now = time.monotonic()
    primary = info.get("master_replid", "")
    if "state=online" in text:
        link.replicas_seen[primary] = now
    elif now - link.replicas_seen.get(primary, now) > _MISS_REPLICAS_FOR:
        link.replicas_seen.pop(primary, None)
        log.warning("Redis has lost its replicas; adds no longer wait for one.")
    line.has_replica = primary in link.replicas_seen


async def confirm(line: Line, durability: Durability) -> None:
    """Waits on the connection that wrote, which is the only one that Redis answers this for."""
    replicas = int(line.has_replica) if durability.replicas is None else durability.replicas
    if replicas:
        await line.wire.send(pack_command((b"WAIT", replicas, _WAIT_MILLISECONDS)))
        if (confirmed := await line.wire.read(_WAIT_MILLISECONDS / 1000)) < replicas:
            raise Unconfirmed(f"{confirmed} of {replicas} replicas confirmed the write (see replicas=)")
    if durability.fsync:
        await line.wire.send(pack_command((b"WAITAOF", 1, 0, 2 * _WAIT_MILLISECONDS)))
        try:
            on_disk, _ = await line.wire.read(2 * _WAIT_MILLISECONDS / 1000)
        except redis.ResponseError as error:
            raise _cannot_sync(error) from None
        if not on_disk:
            raise Unconfirmed("the write did not reach the disk in time")


async def check_fsync(line: Line) -> None:
    """Refuses before the write where the server could not confirm it afterwards."""
    await line.wire.send(pack_command((b"WAITAOF", 1, 0, 1)))
    try:
        await line.wire.read()
    except redis.ResponseError as error:
        raise _cannot_sync(error) from None
    line.can_sync = True


def _cannot_sync(error: redis.ResponseError) -> Exception:
    if "replica" in str(error):  # It was demoted; the primary is elsewhere.
        return redis.ReadOnlyError(str(error))
    return ServerRefused(
        f"fsync=True needs Redis 7.2 or later, or Valkey, with appendonly yes. The server said: {error}"
    )
