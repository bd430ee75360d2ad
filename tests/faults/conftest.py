"""Each test that takes `open_queue` runs once with `Queue` and once with `AsyncQueue`."""

import asyncio
import inspect
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
import redis
import redis.asyncio

from rq_prio import AsyncItem, AsyncQueue, Queue
from tests.support.cluster import Cluster
from tests.support.sentinel import SentinelDeployment
from tests.support.servers import RedisServer

PASSWORD = "hunter2 /@#"


class Awaited:
    """An asyncio queue or item with blocking methods, which run on a loop in another thread."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not inspect.iscoroutinefunction(member):
            return member
        return lambda *args, **kwargs: self._wrap(
            asyncio.run_coroutine_threadsafe(member(*args, **kwargs), self._loop).result()
        )

    def _wrap(self, result):
        if isinstance(result, list):
            return [self._wrap(each) for each in result]
        return Awaited(result, self._loop) if isinstance(result, AsyncItem) else result


class Opener:
    """Opens queues of one kind, in a tree of this test's own unless told otherwise."""

    def __init__(self, stack, loop):
        self._stack, self._loop = stack, loop
        self.library = redis.asyncio if loop else redis
        self.tree = f"t{secrets.token_hex(4)}"
        self.slot_key = f"{{{self.tree}}}"

    def __call__(self, source, path=None, **options):
        path = path or self.tree
        if self._loop:
            queue = Awaited(AsyncQueue(path, source, **options), self._loop)
        else:
            queue = Queue(path, source, **options)
        self._stack.callback(queue.disconnect)
        return queue

    def closing(self, client):
        """A client made with `library`, to be closed after the test."""
        self._stack.callback(Awaited(client, self._loop).aclose if self._loop else client.close)
        return client


@contextmanager
def _running_loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def openers():
    """Both kinds, for a test that puts them through one slow fault together."""
    with _running_loop() as loop, ExitStack() as stack:
        yield Opener(stack, None), Opener(stack, loop)


@pytest.fixture(params=["blocking", "asyncio"])
def open_queue(request, openers):
    return openers[request.param == "asyncio"]


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(32)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture(scope="session")
def protected_server():
    with RedisServer(password=PASSWORD) as server:
        yield server


@pytest.fixture(scope="session")
def shared_sentinel():
    with SentinelDeployment(password=PASSWORD, sentinel_password="hunter2 too") as deployment:
        yield deployment


@pytest.fixture(scope="session")
def shared_cluster():
    with Cluster(replicas=1, password=PASSWORD) as cluster:
        yield cluster


@pytest.fixture
def sentinel(shared_sentinel):
    shared_sentinel.settle()
    return shared_sentinel


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.settle()
    return shared_cluster
