"""Hosts: what fits them, how long they live, and which one is woken."""

import random
from collections import Counter
from itertools import islice, pairwise

import pytest

from tests import cases
from tests.flows.steps import fill, keys, take_all
from tests.flows.waiters import PATIENCE

X = {"host": "x", "capacity": {"cpu": 8, "memory": "2G"}}
Y = {"host": "y", "capacity": {"cpu": 2, "memory": "16G"}}


def test_each_item_goes_to_a_host_with_room_and_blocks_no_other(make_queue):
    queue = make_queue()
    for key in ("first", "second"):
        queue.add(key=key, resources={"cpu": 2, "memory": "8G"})
    assert queue.pop(0, **X) is None
    [first] = take_all(queue, **Y)
    queue.add(key="small", resources={"cpu": 1, "memory": "1G"})
    assert queue.pop(0, **Y) is None
    assert keys(take_all(queue, **X)) == ["small"]
    first.ack()
    assert keys(take_all(queue, **Y)) == ["second"]


def test_workers_that_give_one_name_share_its_capacity(make_queue):
    for path in ("org.a", "org.b"):
        fill(make_queue(path), None, 5, resources={"cpu": 1})
    assert [len(take_all(make_queue(path), **X)) for path in ("org.a", "org.b")] == [5, 3]
    [host] = make_queue("org").hosts()
    assert (host.name, host.running, host.used) == ("x", 8, {"cpu": 8, "seats": 8})


def test_a_host_has_none_of_what_it_does_not_list_except_seats(org):
    org.add(key="gpu", resources={"gpu": 1}, priority=1)
    org.add(key="seats", seats=1000)
    assert org.pop(0, host="z", capacity={"seats": 4}) is None
    assert keys(take_all(org, **X)) == ["seats"]
    assert keys(take_all(org)) == ["gpu"]


def test_live_hosts_stand_in_for_what_the_root_does_not_limit(org, clock):
    org.at("org.a").configure(max={"cpu": 3})
    assert org.at("org.a").fair_max() == {}
    org.pop(0, **X)
    org.pop(0, **Y)
    assert org.fair_max() == {"cpu": 10, "memory": 18 * 10**9}
    assert org.effective_max() == {}
    org.configure(max={"memory": 5})
    assert org.at("org.a").fair_max() == {"cpu": 3, "memory": 5}

    for _ in range(5):
        clock.advance(2)
        org.pop(0, **Y)
    assert [host.name for host in org.hosts()] == ["y"]
    assert org.fair_max() == {"cpu": 2, "memory": 5}


def test_a_host_stays_while_it_has_a_lease_and_goes_after_it(org, clock):
    org.add(resources={"cpu": 1})
    org.pop(0, lease=60, **X)
    clock.advance(59)
    assert org.fair_max()["cpu"] == 8
    clock.advance(10)
    assert (org.hosts(), org.fair_max()) == ([], {})


def test_a_host_that_comes_back_with_another_capacity_is_counted_once(org):
    org.pop(0, **X)
    org.pop(0, host="x", capacity={"gpu": 2})
    assert org.fair_max() == {"gpu": 2}


def test_children_are_ranked_anew_when_a_host_joins(org):
    fill(org.at("org.a"), None, 2, resources={"cpu": 1})
    fill(org.at("org.b"), None, 2, resources={"gpu": 1})
    assert len({item.queue for item in org.pop_many(2, 0, host="first", capacity={"cpu": 8, "gpu": 4})}) == 2
    assert org.peek().queue == "org.a"
    assert org.pop(0, host="second", capacity={"cpu": 1, "gpu": 60}).queue == "org.b"


def many_sizes(queue, count):
    draw = random.Random(5).randint
    sizes = [{"cpu": draw(1, 64), "memory": draw(1, 10**6)} for _ in range(count)]
    queue.add_many({"payload": number, "resources": size} for number, size in enumerate(sizes))
    return sizes


def test_hundreds_of_sizes_keep_their_order(org):
    many_sizes(org, 400)
    assert [item.payload for item in take_all(org)] == list(range(400))


def test_among_hundreds_of_sizes_each_host_gets_all_that_it_can_hold(org):
    left = dict(enumerate(many_sizes(org, 300)))
    for cpu, memory in [(10, 10**6), (64, 300_000), (37, 654_321), (64, 10**6)]:
        expected = [number for number, size in left.items() if size["cpu"] <= cpu and size["memory"] <= memory]
        taken = []
        while item := org.pop(0, host=f"{cpu}-{memory}", capacity={"cpu": cpu, "memory": memory}):
            taken.append(item.payload)
            del left[item.payload]
            item.ack()
        assert taken == expected
    assert len(org) == 0


def test_hosts_of_ever_new_capacities_get_the_first_item_that_fits(org):
    left, draw = dict(enumerate(many_sizes(org, 500))), random.Random(6).randint
    for name in range(80):
        capacity = {"cpu": draw(1, 64), "memory": draw(1, 10**6)}
        fitting = (number for number, size in left.items() if all(size[each] <= capacity[each] for each in size))
        for number in list(islice(fitting, 2)):
            item = org.pop(0, host=str(name), capacity=capacity)
            assert item.payload == number
            item.ack()
            del left[number]


def test_among_hundreds_of_sizes_a_lowered_max_holds_back_only_what_is_past_it(org):
    sizes = many_sizes(org, 300)
    org.configure(max={"cpu": 21})
    taken = []
    while items := take_all(org):
        assert org.stats().used["cpu"] <= 21
        taken += [item.payload for item in items]
        org.ack_many(items)
    assert sorted(taken) == [number for number, size in enumerate(sizes) if size["cpu"] <= 21]


def test_among_hundreds_of_sizes_a_full_resource_does_not_hold_back_items_that_need_none_of_it(org):
    draw = random.Random(5).randint
    org.configure(max={"gpu": 1})
    org.add_many({"resources": {"gpu": 1, "cpu": draw(1, 64), "memory": 2 ** draw(1, 30)}} for _ in range(300))
    org.add(key="no gpu", resources={"cpu": 1})
    org.add(key="plain")
    assert keys(take_all(org))[1:] == ["no gpu", "plain"]


SELECTION = cases.load("select_host")


def fits(node, request):
    return all(
        node["used"].get(name, 0) + amount <= node["capacity"][name] for name, amount in request.items() if amount
    )


@pytest.mark.parametrize(
    "case", [case for case in SELECTION if "nodes" in case and "scores" in case], ids=cases.name_of
)
def test_the_waiting_host_with_the_best_score_is_woken(org, waiters, case):
    org.configure(placement="spread" if case["strategy"] == "least_allocated" else "pack")
    for name, node in case["nodes"].items():
        org.add(resources=node["used"])
        assert org.pop(0, host=name, capacity=node["used"])
    pops = {name: waiters.block(org, host=name, capacity=node["capacity"]) for name, node in case["nodes"].items()}
    org.add(resources=case["request"])

    # A host with no room is no candidate, whatever its score.
    scores = {name: score for name, score in case["scores"].items() if fits(case["nodes"][name], case["request"])}
    if scores:
        assert scores[waiters.first_of(pops)] == max(scores.values())
    else:
        assert [org.pop(0, host=name, capacity=node["capacity"]) for name, node in case["nodes"].items()] == [None] * 2


@pytest.mark.parametrize("case", [case for case in SELECTION if "winners" in case], ids=cases.name_of)
def test_ties_between_hosts_are_drawn_uniformly(make_real_queue, org, clock, waiters, monkeypatch, case):
    # A draw depends on the id of the caller, which is the adder.
    adder = make_real_queue("org", make_real_queue.client, clock=clock)
    with monkeypatch.context() as patch:
        patch.setattr("os.urandom", random.Random(1).randbytes)
        adder.stats()

    def block(name):
        return waiters.block(org, host=name, capacity={"cpu": case["scores"][name]})

    pops, winners, rounds = {name: block(name) for name in case["scores"]}, [], 100 * len(case["winners"])
    for _ in range(rounds):
        adder.add(key="item", resources={"cpu": 1})
        winners.append(winner := waiters.first_of(pops))
        pops[winner].result().ack()
        pops[winner] = block(winner)

    assert Counter(winners) == pytest.approx(dict.fromkeys(case["winners"], 100), abs=20)
    # A cursor would be even too, but would never give the same host twice running.
    repeats = sum(earlier == later for earlier, later in pairwise(winners))
    assert repeats == pytest.approx(100, abs=20)


def test_a_pop_never_leaves_an_item_for_a_better_host(org, clock, waiters):
    org.add(key="item", resources={"cpu": 1}, delay=10)
    better = waiters.block(org, **X)
    clock.advance(10)
    assert org.pop(0, **Y).key == "item"
    assert not better.done()


def test_items_added_together_wake_the_hosts_that_can_hold_them(org, waiters):
    pops = {kind: waiters.block(org, host=kind, capacity={kind: 1}) for kind in ("cpu", "disk", "gpu", "tpu")}
    org.add_many({"key": kind, "resources": {kind: 1}} for kind in ("tpu", "gpu", "cpu"))
    assert [pops[kind].result(PATIENCE).key for kind in ("tpu", "gpu", "cpu")] == ["tpu", "gpu", "cpu"]
