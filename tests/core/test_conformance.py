"""The cases of client-go's heap and controller-runtime's priority queue."""

import pytest

from rq_prio import QueueClosed
from tests.cases import load, name_of
from tests.core.helpers import keys

# Upstream drops what waits when it closes, and ignores later adds. We drain, and refuse aloud.
DROPS_ON_CLOSE = "closing stops delivery even with a ready key waiting"


def closed_or(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except QueueClosed:
        return "closed"


def check(result, expected):
    if isinstance(expected, dict):
        result = {field: getattr(result, field) for field in expected}
    assert result == expected


@pytest.mark.parametrize("case", load("heap"), ids=name_of)
def test_the_queue_is_a_keyed_heap(q, case):
    def pop():
        item = q.pop(0)
        item.ack()
        return item

    for step in case["ops"]:
        fields = {name: step[name] for name in ("key", "priority") if name in step}
        match step["op"]:
            case "add":
                result = closed_or(q.add, **fields, if_exists="replace")
            case "bulk_add":
                result = closed_or(q.add_many, step["items"], if_exists="replace")
            case "close":
                result = q.close_queue()
            case "pop":
                result = closed_or(pop)
            case "list":
                assert {item.key: item.priority for item in q.items()} == step["expect"]
                continue
            case name:
                result = getattr(q, name)(**fields)
        if "expect" in step:
            check(result, step["expect"])
        else:
            assert result not in ("closed", False)


@pytest.mark.parametrize("case", [case for case in load("priority") if case["name"] != DROPS_ON_CLOSE], ids=name_of)
def test_order_is_by_priority_ready_time_and_arrival(q, clock, case):
    running = {}
    for step in case["ops"]:
        match step["op"]:
            case "add":
                q.add(key=step["key"], priority=step["priority"], delay=step.get("delay_ms", 0) / 1000)
            case "advance":
                clock.advance(step["ms"] / 1000)
            case "pop":
                check(item := q.pop(0, lease=86400), step["expect"])
                if item:
                    running[item.key] = item
            case "done":
                running.pop(step["key"]).ack()
            case "len":
                assert q.stats().ready == step["expect"]
            case name:
                pytest.fail(f"unknown step {name}")


def test_unlike_upstream_a_closed_queue_delivers_what_waits_and_refuses_aloud(q):
    q.add(key="baz")
    q.close_queue()
    assert closed_or(q.add, key="foo", delay=1) == "closed"
    q.ack_many(items := q.pop_many(2, 0))
    assert keys(items) == ["baz"]
    assert closed_or(q.pop, 0) == "closed"
