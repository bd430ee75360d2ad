import pickle

import fakeredis
import pytest

from rq_prio import Queue


def test_a_used_queue_goes_to_another_process_with_its_options(url):
    queue = Queue("org.team", url, prefix="mine", replicas=0)
    queue.add(1, key="k")
    copy = pickle.loads(pickle.dumps(queue))
    assert (copy.path, copy.pop(0).key) == ("org.team", "k")


def test_a_queue_on_a_client_says_why_it_cannot_be_pickled():
    with pytest.raises(TypeError, match="Give it a URL"):
        pickle.dumps(Queue("q", fakeredis.FakeRedis()))
