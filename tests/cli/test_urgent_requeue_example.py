from examples import urgent_requeue
from rq_prio import Queue


def test_urgent_items_that_are_requeued_with_a_delay_finish_long_before_the_low_ones(url):
    now = [1e9]

    def work(seconds):
        now[0] += seconds

    finished = urgent_requeue.replay(Queue("jobs", url, clock=lambda: now[0]), work)
    assert (finished.count("low"), finished.count("urgent")) == (600, 20)
    assert finished[0] == "low" and "urgent" not in finished[100:]
