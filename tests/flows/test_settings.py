"""Settings of flows, and what `stats` says of them."""

import math

import pytest

from rq_prio import InvalidInput, QueueFull
from tests.flows.steps import fill, take_all


def test_a_flow_takes_each_setting_from_itself_then_from_the_defaults(make_queue):
    queue = make_queue()
    queue.set_flow("*", weight=2, rate="5/s", max_seats=3)
    queue.set_flow("a", weight=4, rate=None)
    assert {name: queue.flow_settings("a")[name] for name in ("weight", "rate", "max_seats")} == {
        "weight": 4,
        "rate": None,
        "max_seats": 3,
    }
    queue.unset_flow("a")
    assert queue.flow_settings("a") == queue.flow_settings("never seen")


@pytest.mark.parametrize("set_on", ["q", "q.child"])
@pytest.mark.parametrize("limit", [{"paused": True}, {"max_seats": 1}, {"rate": "1/day"}])
def test_defaults_apply_at_once_to_hundreds_of_waiting_flows(queue, set_on, limit):
    queue.at("q.child").add_many({"flow": str(number % 300)} for number in range(900))
    queue.at(set_on).set_flow("*", **limit)
    limited = len(take_all(queue))
    assert limited == (0 if "paused" in limit else 300)
    queue.at(set_on).unset_flow("*")
    assert len(take_all(queue)) == 900 - limited


def test_a_paused_flow_waits_while_others_run(make_queue):
    queue = make_queue()
    queue.add(flow="a", priority=1)
    queue.add(flow="b")
    queue.set_flow("a", paused=True)
    assert queue.peek().flow == "b"
    assert [item.flow for item in take_all(queue)] == ["b"]
    queue.set_flow("a", paused=False)
    assert queue.pop(0).flow == "a"


def test_max_waiting_refuses_only_new_items_of_that_flow(make_queue):
    queue = make_queue()
    queue.set_flow("*", max_waiting=1)
    queue.add(key="first", flow="a")
    with pytest.raises(QueueFull, match="flow"):
        queue.add(flow="a")
    assert queue.add(key="first", flow="a", priority=1).outcome == "merged"
    assert queue.add(flow="b", priority=-1).outcome == "added"
    queue.pop(0)
    assert queue.add(flow="a").outcome == "added"


def test_a_merge_can_move_an_item_to_another_flow(make_queue):
    queue = make_queue()
    queue.set_flow("a", paused=True)
    queue.add(key="k", flow="a")
    queue.add(key="k", flow="b")
    assert [(flow.name, flow.waiting) for flow in queue.stats().flows] == [("b", 1)]
    assert queue.pop(0).flow == "b"


@pytest.mark.parametrize("name", ["a.b", "é \N{SNOWMAN}", "{x}", "a\0b", "\1", "x" * 1024])
def test_any_text_names_a_flow(queue, name):
    queue.set_flow(name, max_seats=1)
    fill(queue, name, 2)
    assert [item.flow for item in take_all(queue)] == [name]
    assert [flow.name for flow in queue.flows()] == [name]


def test_stats_tell_what_each_flow_has_and_has_had(make_queue, clock):
    queue = make_queue(clock=clock)
    queue.set_flow("a", weight=2)
    fill(queue, "a", 5, seats=3)
    item = queue.pop(0)
    clock.advance(4)
    item.ack()
    assert queue.stats().flows[0].virtual_time == pytest.approx(3 * 4 / 2)

    queue.pop(0)
    [flow] = queue.stats().flows
    assert (flow.name, flow.waiting, flow.running, flow.seats, flow.waiting_seats) == ("a", 3, 1, 3, 9)
    assert flow.waiting_work == pytest.approx(9 * 4)


def test_flows_are_paged_busiest_first(queue):
    sizes = {f"flow {number}": 1 + number * 7 % 11 for number in range(450)}
    for path in ("q.a", "q.b"):
        queue.at(path).add_many({"flow": name} for name, size in sizes.items() for _ in range(size))

    flows = list(queue.flows())

    assert [flow.waiting for flow in flows] == sorted([*sizes.values()] * 2, reverse=True)
    assert len({(flow.queue, flow.name) for flow in flows}) == queue.stats().flow_count == 900
    assert queue.stats(flows=30, flows_offset=190).flows == flows[190:220]
    assert queue.stats(flows_offset=900).flows == []
    assert queue.at("q.a").stats().flow_count == 450


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("weight", value) for value in (0, -1, math.nan, math.inf, "2", True, None)],
        *[("rate", value) for value in (10, "10", "0/s", "-1/s", "10/fortnight", "1/0s", "")],
        *[("max_seats", value) for value in (0, -1, 1.5, "2")],
        *[("burst", value) for value in (0, math.nan)],
        ("cooldown", -1),
        ("max_waiting", -1),
        ("paused", "no"),
    ],
)
def test_a_bad_setting_is_refused_by_name_and_changes_nothing(queue, name, value):
    before = queue.flow_settings("a")
    with pytest.raises(InvalidInput, match=name):
        queue.set_flow("a", **{"weight": 7, "max_seats": 7, name: value})
    assert queue.flow_settings("a") == before


def test_a_misspelt_setting_is_refused_with_the_right_spelling(queue):
    with pytest.raises(InvalidInput, match="Did you mean max_seats"):
        queue.set_flow("a", max_seat=1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("seats", value) for value in (0, -1, 1.5, "2", True, 2**31)],
        *[("cost", value) for value in (-1, math.nan, math.inf)],
        *[("flow", value) for value in (7, "x" * 1025)],
        ("cooldown", -1),
        ("cooldown_seats", -1),
    ],
)
def test_a_bad_field_is_refused_by_name(queue, name, value):
    with pytest.raises(InvalidInput, match=name):
        queue.add(**{name: value})
    assert len(queue) == 0
