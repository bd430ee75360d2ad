import pytest

from tests.support.command import Command


@pytest.fixture
def rqprio(url):
    return Command(RQPRIO_URL=url)
