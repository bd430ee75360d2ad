"""Freed room wakes the waiters that can use it, on any node."""

import pytest

from tests.flows.steps import fill
from tests.flows.waiters import PATIENCE

CPU = {"cpu": 1}
HOST = {"host": "h", "capacity": {"cpu": 9}}
anywhere = pytest.mark.parametrize("pop_at", ["org", "org.team", "org.team.b"])
any_worker = pytest.mark.parametrize("worker", [{}, HOST], ids=["unlimited", "on a host"])


@anywhere
@any_worker
@pytest.mark.parametrize("limited", ["org", "org.team"])
@pytest.mark.parametrize("how", ["ack", "raised max"])
def test_room_under_an_ancestor_wakes_waiters(org, waiters, pop_at, worker, limited, how):
    org.at(limited).configure(max={"cpu": 2})
    org.at("org.team.a").add(resources={"cpu": 2})
    running = org.pop(0)
    fill(org.at("org.team.b"), None, 2, resources=CPU)
    pops = [waiters.block(org.at(pop_at), **worker) for _ in range(2)]
    if how == "ack":
        running.ack()
    else:
        org.at(limited).configure(max={"cpu": 4})
    assert all(pop.result(PATIENCE) for pop in pops)


@anywhere
@any_worker
@pytest.mark.parametrize("limited", ["org", "org.*", "org.team", "org.team.b"])
def test_raising_a_max_that_an_item_could_never_fit_wakes_a_waiter(org, waiters, pop_at, worker, limited):
    org.at("org.team.b").add(resources={"cpu": 2})
    org.at(limited).configure(max=CPU)
    pop = waiters.block(org.at(pop_at), **worker)
    org.at(limited).unset("max")
    assert pop.result(PATIENCE)


@anywhere
@any_worker
@pytest.mark.parametrize("paused", ["org", "org.team", "org.team.b"])
def test_a_resume_wakes_a_waiter(org, waiters, pop_at, worker, paused):
    org.at(paused).pause()
    org.at("org.team.b").add(resources=CPU)
    pop = waiters.block(org.at(pop_at), **worker)
    org.at(paused).resume()
    assert pop.result(PATIENCE)


@anywhere
def test_room_on_a_host_wakes_its_waiter(org, waiters, pop_at):
    org.at("org.other").add(resources=HOST["capacity"])
    running = org.pop(0, **HOST)
    pop = waiters.block(org.at(pop_at), **HOST)
    org.at("org.team.b").add(resources=CPU)
    running.ack()
    assert pop.result(PATIENCE)


@any_worker
def test_room_wakes_a_waiter_whose_item_came_while_there_was_none(org, waiters, worker):
    org.configure(max=CPU)
    org.at("org.a").add(resources=CPU)
    running = org.pop(0)
    pop = waiters.block(org.at("org.b"), **worker)
    org.at("org.b").add(resources=CPU)
    running.ack()
    assert pop.result(PATIENCE)


@pytest.mark.parametrize("limit", ["max", "host"])
def test_room_reaches_its_waiters_among_many_that_other_limits_block(org, waiters, limit):
    org.at("org.*").configure(max=CPU)
    for number in range(40):
        fill(org.at(f"org.full{number}"), None, 2, resources=CPU)
        assert org.at(f"org.full{number}").pop(0)
        waiters.block(org.at(f"org.full{number}"))
    org.at("org.team").configure(max={"cpu": 9 if limit == "max" else 99})
    org.at("org.team.a").add(resources={"cpu": 9})
    running, pops = org.at("org.team").pop(0, **HOST), []
    for name in "bcde":
        org.at(f"org.team.{name}").add(resources=CPU)
        pops.append(waiters.block(org.at(f"org.team.{name}"), **HOST if limit == "host" else {}))
    running.ack()
    assert all(pop.result(PATIENCE) for pop in pops)


def test_a_seat_passes_from_leaf_to_leaf(org, waiters):
    org.configure(max={"seats": 1})
    org.add()
    running, pops = org.pop(0), {}
    for number in range(20):
        org.at(f"org.leaf{number}").add()
        pops[number] = waiters.block(org.at(f"org.leaf{number}"))
    while pops:
        running.ack()
        running = pops.pop(waiters.first_of(pops)).result()
    assert len(org) == 0


def test_tokens_of_an_ancestor_reach_the_waiters_of_every_leaf(make_real_queue, waiters):
    org = make_real_queue("org")
    org.configure(rate="1/h")
    org.add()
    org.pop(0)
    pops = []
    for number in range(12):
        org.at(f"org.leaf{number}").add()
        pops.append(waiters.block(org.at(f"org.leaf{number}")))
    org.configure(rate="30/s")
    assert all(pop.result(PATIENCE) for pop in pops)


def test_a_wide_item_is_woken_when_the_last_narrow_one_ends_and_the_narrow_ones_after_it(org, waiters):
    org.configure(max={"cpu": 3})
    fill(org.at("org.narrow"), None, 6, resources=CPU)
    running = org.pop_many(3, 0)
    org.at("org.wide").add(priority=1, resources={"cpu": 3})
    narrow = [waiters.block(org.at("org.narrow")) for _ in range(3)]
    wide = waiters.block(org.at("org.wide"))
    for item in running:
        item.ack()
    wide.result(PATIENCE).ack()
    assert all(pop.result(PATIENCE) for pop in narrow)


def test_room_for_many_reaches_the_waiters_of_many_leaves(org, waiters):
    org.configure(max={"cpu": 30})
    org.add(resources={"cpu": 30})
    running, pops = org.pop(0), []
    for number in range(30):
        org.at(f"org.leaf{number}").add(resources=CPU)
        pops.append(waiters.block(org.at(f"org.leaf{number}")))
    running.ack()
    assert all(pop.result(PATIENCE) for pop in pops)


@pytest.mark.parametrize("freed", ["x", "y"])
def test_room_on_either_of_two_full_hosts_wakes_its_waiter(org, waiters, freed):
    fill(org.at("org.a"), None, 2, resources=CPU)
    running = {name: org.pop(0, host=name, capacity=CPU) for name in "xy"}
    pops = {name: waiters.block(org.at("org.b"), host=name, capacity=CPU) for name in "xy"}
    org.at("org.b").add(resources=CPU)
    running[freed].ack()
    assert waiters.first_of(pops) == freed


def test_a_claimed_host_is_woken_when_the_item_runs_elsewhere(org, waiters):
    fill(org.at("org.narrow"), None, 2, resources=CPU)
    assert org.pop(0, **HOST)
    org.at("org.wide").add(priority=1, resources=HOST["capacity"])
    pop = waiters.block(org, **HOST)
    assert org.at("org.wide").pop(0)
    assert pop.result(PATIENCE).queue == "org.narrow"
