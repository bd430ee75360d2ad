import pytest

from tests.flows.waiters import Waiters


@pytest.fixture
def queue(make_real_queue, clock):
    """A queue on a real server and a stepped clock."""
    return make_real_queue(clock=clock)


@pytest.fixture
def waiters(make_real_queue, monkeypatch):
    waiters = Waiters(monkeypatch)
    yield waiters
    waiters.end(make_real_queue.client)
