import threading
from concurrent.futures import Future

import pytest

from tests.support.proxy import Proxy


@pytest.fixture
def path():
    return "q"


@pytest.fixture
def q(make_queue, path, clock):
    """A queue on the stepped clock. One with a parent is under a roomy quota, which brings in the scheduler."""
    if "." in path:
        make_queue(path.partition(".")[0], clock=clock).configure(max={"seats": 10**6})
    return make_queue(path, clock=clock)


@pytest.fixture
def proxy(server):
    with Proxy(server) as proxy:
        yield proxy


@pytest.fixture
def background():
    """Calls a function in a thread that cannot keep a failed run from ending, and returns its future."""

    def start(function, *arguments, **options):
        future = Future()

        def run():
            try:
                future.set_result(function(*arguments, **options))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future

    return start
