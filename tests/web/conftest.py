from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from rq_prio import Queue
from rq_prio.web import create_app


@pytest.fixture
def q(url):
    with Queue("jobs", url) as queue:
        yield queue


@pytest.fixture
def make_client(url):
    """Takes the options of `create_app`. Its requests go straight to the app, through no socket."""
    with ExitStack() as stack:
        yield lambda base="http://127.0.0.1:8000", **options: stack.enter_context(
            TestClient(create_app(url, **options), base, follow_redirects=False)
        )


@pytest.fixture
def client(make_client):
    return make_client()
