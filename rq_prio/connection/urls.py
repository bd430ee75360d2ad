"""From a URL to a connected redis-py client: a single server, Sentinel or Cluster."""

from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager
from types import ModuleType
from typing import Any

import redis
import redis.asyncio
from redis.backoff import NoBackoff

from rq_prio.connection.endpoint import Endpoint, parse_url
from rq_prio.errors import InvalidInput

_DEFAULTS = {
    "protocol": 2,
    "socket_connect_timeout": 2.0,
    "socket_timeout": 5.0,
    "socket_keepalive": True,
}
# The one command that tells the server's mode and that no ACL can forbid.
_HELLO = ("HELLO", 2)


def check_url(url: str) -> None:
    """Raise `InvalidInput` if the URL is malformed. Does no I/O."""
    parse_url(url)


def redact(url: str) -> str:
    """The URL without its passwords, fit for a message or a log."""
    try:
        return parse_url(url).redacted_url
    except InvalidInput:
        return "<malformed URL>"


def connect(url: str) -> redis.Redis | redis.RedisCluster:
    """A client that never resends a command, and whose replies are bytes. Sentinels are not asked yet."""
    endpoint = parse_url(url)
    if endpoint.topology != "cluster":
        client: redis.Redis = _single_client(redis, _SentinelClient, endpoint)
        if endpoint.topology == "sentinel":
            return client
        with ExitStack() as unless_kept:
            unless_kept.callback(client.close)
            hello = []
            with _hello_may_be_missing():
                hello = client.execute_command(*_HELLO)  # type: ignore[no-untyped-call]
            if not _is_cluster(hello, endpoint):
                unless_kept.pop_all()
                return client
    with _raising_the_cause():
        cluster: redis.RedisCluster = _cluster_client(redis, endpoint)
        return cluster


async def connect_async(url: str) -> redis.asyncio.Redis | redis.asyncio.RedisCluster:
    """The asyncio twin of `connect`."""
    endpoint = parse_url(url)
    if endpoint.topology != "cluster":
        client: redis.asyncio.Redis = _single_client(redis.asyncio, _AsyncSentinelClient, endpoint)
        if endpoint.topology == "sentinel":
            return client
        async with AsyncExitStack() as unless_kept:
            unless_kept.push_async_callback(client.aclose)
            hello = []
            with _hello_may_be_missing():
                hello = await client.execute_command(*_HELLO)  # type: ignore[no-untyped-call]
            if not _is_cluster(hello, endpoint):
                unless_kept.pop_all()
                return client
    with _raising_the_cause():
        cluster: redis.asyncio.RedisCluster = _cluster_client(redis.asyncio, endpoint)
        return await cluster.initialize()


def _client_options(library: ModuleType, endpoint: Endpoint) -> dict[str, Any]:
    """`library` is `redis` or `redis.asyncio`, whose classes have the same names and arguments."""
    options = _DEFAULTS | {"retry": library.retry.Retry(NoBackoff(), 0)} | endpoint.options
    if endpoint.tls:
        options["ssl"] = True
    return options


def _single_client(library: ModuleType, sentinel_client: type, endpoint: Endpoint) -> Any:
    options = _client_options(library, endpoint)
    if endpoint.topology == "unix":
        return library.Redis(unix_socket_path=endpoint.name, **options)
    if endpoint.topology == "tcp":
        [(host, port)] = endpoint.hosts
        return library.Redis(host=host, port=port, **options)
    login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    sentinels = library.Sentinel(endpoint.hosts, sentinel_kwargs=options | login | {"db": 0})
    return sentinels.master_for(endpoint.name, redis_class=sentinel_client, **options)


def _cluster_client(library: ModuleType, endpoint: Endpoint) -> Any:
    options = _client_options(library, endpoint)
    options.pop("db", None)
    seeds = [library.cluster.ClusterNode(host, port) for host, port in endpoint.hosts]
    # A tree needs only its own slot, so a shard that is down must not stop the others' trees.
    return library.RedisCluster(startup_nodes=seeds, require_full_coverage=False, **options)


def _is_cluster(hello: list[Any], endpoint: Endpoint) -> bool:
    mode = dict(zip(hello[::2], hello[1::2], strict=True)).get(b"mode")
    if mode == b"sentinel":
        raise InvalidInput(
            f"{endpoint.redacted_url} is a Sentinel. Write the URL as redis+sentinel://host:port/service."
        )
    if mode == b"cluster" and (endpoint.topology != "tcp" or endpoint.options.get("db")):
        raise InvalidInput(
            f"{endpoint.redacted_url} is a Cluster node. Write it as redis://host:port, with no database."
        )
    return mode == b"cluster"


@contextmanager
def _hello_may_be_missing() -> Iterator[None]:
    """Some proxies do not pass HELLO on. What is behind them looks like a single server."""
    try:
        yield
    except redis.ResponseError as error:
        if "HELLO" not in str(error).upper():
            raise


@contextmanager
def _raising_the_cause() -> Iterator[None]:
    """Let a refused connection or password be the same error on a Cluster as on a single server."""
    try:
        yield
    except redis.RedisClusterException as error:
        if isinstance(error.__cause__, redis.RedisError):
            raise error.__cause__ from None
        raise


class _SentinelClient(redis.Redis):
    """Closes its connections to the Sentinels too, which redis-py leaves open."""

    def close(self) -> None:
        super().close()
        if isinstance(self.connection_pool, redis.SentinelConnectionPool):
            self.connection_pool.sentinel_manager.close()


class _AsyncSentinelClient(redis.asyncio.Redis):
    """The asyncio twin of `_SentinelClient`."""

    async def aclose(self, close_connection_pool: bool | None = None) -> None:
        await super().aclose(close_connection_pool)
        if isinstance(self.connection_pool, redis.asyncio.SentinelConnectionPool):
            await self.connection_pool.sentinel_manager.aclose()
