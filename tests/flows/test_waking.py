"""A blocked pop is woken by whatever lifts the limit of a flow."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from rq_prio import QueueClosed
from tests.flows.steps import fill
from tests.flows.waiters import PATIENCE

pytestmark = pytest.mark.parametrize("pop_at", ["q", "q.leaf"])
SOON = 0.4


@pytest.fixture
def leaf(make_real_queue):
    leaf = make_real_queue("q.leaf")
    fill(leaf, "a", 4)
    return leaf


def test_a_token_wakes_a_waiter(leaf, waiters, pop_at):
    leaf.set_flow("a", rate=f"1/{SOON}s")
    leaf.pop(0)
    assert leaf.at(pop_at).pop(PATIENCE)


def test_each_token_of_an_ancestor_wakes_another_waiter(leaf, waiters, pop_at):
    leaf.at("q").configure(rate="1/h")
    leaf.pop(0)
    pops = [waiters.block(leaf.at(pop_at)) for _ in range(3)]
    leaf.at("q").configure(rate="5/s")
    assert all(pop.result(PATIENCE) for pop in pops)


@pytest.mark.parametrize("cooldown", [0, SOON])
def test_a_freed_seat_wakes_a_waiter(leaf, waiters, pop_at, cooldown):
    leaf.set_flow("a", max_seats=1, cooldown=cooldown)
    running = leaf.pop(0)
    pop = waiters.block(leaf.at(pop_at))
    running.ack()
    assert pop.result(PATIENCE)


def test_the_seat_of_an_expired_lease_wakes_a_waiter(leaf, waiters, pop_at):
    leaf.set_flow("a", max_seats=1)
    running = leaf.pop(0)
    pop = waiters.block(leaf.at(pop_at))
    running.extend(SOON)
    assert pop.result(PATIENCE)


def test_the_seats_of_a_wide_item_wake_several_waiters(leaf, waiters, pop_at):
    leaf.set_flow("a", max_seats=3)
    leaf.add(flow="a", seats=3, priority=1)
    wide = leaf.pop(0)
    pops = [waiters.block(leaf.at(pop_at)) for _ in range(3)]
    wide.ack()
    assert all(pop.result(PATIENCE) for pop in pops)


def test_a_refund_wakes_a_waiter(leaf, waiters, pop_at):
    leaf.set_flow("a", rate="1/h")
    running = leaf.pop(0)
    pop = waiters.block(leaf.at(pop_at))
    running.ack(cost=0)
    assert pop.result(PATIENCE)


def test_the_end_of_a_flow_delay_wakes_a_waiter(leaf, waiters, pop_at):
    leaf.set_flow("a", max_seats=1)
    running = leaf.pop(0)
    pop = waiters.block(leaf.at(pop_at))
    running.retry(60, flow_delay=SOON)
    assert pop.result(PATIENCE)


@pytest.mark.parametrize("set_on", ["q", "q.leaf"])
@pytest.mark.parametrize("name", ["a", "*"])
@pytest.mark.parametrize("limit", [{"paused": True}, {"max_seats": 1}, {"rate": "1/h"}], ids=str)
def test_a_lifted_limit_wakes_waiters(leaf, waiters, pop_at, set_on, name, limit):
    leaf.at(set_on).set_flow(name, **limit)
    leaf.pop(0)
    pops = [waiters.block(leaf.at(pop_at)) for _ in range(2)]
    leaf.at(set_on).unset_flow(name)
    assert all(pop.result(PATIENCE) for pop in pops)


def test_blocked_workers_together_keep_a_rate(make_real_queue, waiters, pop_at):
    leaf = make_real_queue("q.leaf")
    leaf.set_flow("a", rate="20/s")
    leaf.add_many({"payload": number, "flow": "a"} for number in range(12))
    fill(leaf, "b", 20)
    leaf.at("q").close_queue()
    limited = {}

    def work():
        with pytest.raises(QueueClosed):
            while True:
                with leaf.at(pop_at).pop() as item:
                    if item.flow == "a":
                        limited[item.payload] = item

    with ThreadPoolExecutor() as threads:
        for worker in [threads.submit(work) for _ in range(4)]:
            worker.result(10)

    # A lease id is the server's time in microseconds.
    starts = [limited[number].lease_id // 1000 for number in range(12)]
    assert min(later - earlier for earlier, later in pairwise(starts)) >= 50
    assert {item.attempt for item in limited.values()} == {1}
