import pytest

from rq_prio import Queue
from tests.support.command import Command
from tests.support.servers import RedisServer


@pytest.fixture(scope="session")
def cli_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def url(cli_server):
    """That of an empty server."""
    cli_server.admin.flushall()
    return cli_server.url


@pytest.fixture
def rqprio(url):
    """Runs the command on that server: `rqprio("pop", "jobs", status=3).stderr`."""
    return Command(RQPRIO_URL=url)


@pytest.fixture
def jobs(url):
    with Queue("jobs", url) as queue:
        yield queue
