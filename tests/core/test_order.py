import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.core.helpers import counts, drain, keys, plain_and_scheduled

pytestmark = plain_and_scheduled


def test_order_is_exact_over_the_whole_range_of_priorities(q):
    edges = {sign * 2**bit + step for sign in (1, -1) for bit in (0, 7, 8, 16, 23, 24, 30, 31) for step in (-1, 0, 1)}
    priorities = sorted((edge for edge in edges if -(2**31) <= edge < 2**31), reverse=True)
    shuffled = random.Random(1).sample(priorities, len(priorities))
    q.add_many({"payload": turn, "priority": priority} for turn in (1, 2) for priority in shuffled)
    taken = [(item.priority, item.payload) for item in q.pop_many(1000, 0)]
    assert taken == [(priority, turn) for priority in priorities for turn in (1, 2)]


def test_an_item_that_is_not_ready_blocks_none_that_is(q):
    q.add_many({"priority": priority, "delay": 60} for priority in range(50))
    q.add(key="ready", priority=0)
    q.add(key="lowest", priority=-(2**31))
    assert drain(q) == ["ready", "lowest"]


@pytest.mark.parametrize("past", [{"at": 0}, {"at": datetime(1960, 1, 1, tzinfo=UTC)}, {"delay": -5}])
def test_a_time_in_the_past_counts_as_now(q, clock, past):
    q.add(key="first")
    q.add(key="second", **past)
    assert q.get("second").ready_at == clock()
    assert drain(q) == ["first", "second"]


def test_future_times_round_up_to_the_millisecond(q, clock):
    q.add(key="delay", delay=0.0001)
    q.add(key="at", at=clock() + 0.0001)
    clock.advance(0.0009)
    assert drain(q) == []
    clock.advance(0.0001)
    assert drain(q) == ["delay", "at"]


def test_every_way_to_write_a_time_means_the_same(q, clock):
    moment = datetime.fromtimestamp(clock() + 90, timezone(timedelta(hours=-7)))
    q.add_many([{"delay": 90}, {"delay": timedelta(minutes=1.5)}, {"at": moment}, {"at": clock() + 90}])
    assert [item.ready_at for item in q.items()] == [clock() + 90] * 4


def test_the_farthest_times_are_kept_exactly(q, clock):
    last = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
    q.add(key="at", at=last)
    q.add(key="delay", delay=timedelta(days=365_000))
    assert q.get("at").ready_at == last.timestamp()
    assert q.get("delay").ready_at == clock() + 365_000 * 86400
    assert counts(q) == {"delayed": 2}


def test_peek_and_pop_many_agree_with_single_pops(q, make_queue, clock):
    chance, twin = random.Random(2), make_queue("twin", clock=clock)
    items = [{"key": str(n), "priority": chance.randrange(4), "delay": chance.randrange(3)} for n in range(24)]
    q.add_many(items)
    twin.add_many(items)
    clock.advance(1)
    expected = [
        item["key"] for item in sorted(items, key=lambda item: (-item["priority"], item["delay"])) if item["delay"] < 2
    ]
    assert keys(twin.pop_many(100, 0)) == expected
    assert [(q.peek().key, q.pop(0).key) for _ in expected] == [(key, key) for key in expected]
    assert q.peek() is None
