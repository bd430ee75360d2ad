"""A wide item does not starve, and holds up no more than it must."""

import pytest

from tests.flows.simulation import Load, Simulation
from tests.flows.steps import fill, keys, take_all
from tests.flows.waiters import PATIENCE

LAPSE = 5


def cpus(count):
    return {"resources": {"cpu": count}}


def seats(count):
    return {"seats": count}


@pytest.mark.parametrize(("size", "resource"), [(cpus, "cpu"), (seats, "seats")])
@pytest.mark.parametrize("order", ["priority", "fair"])
@pytest.mark.parametrize("priority", [0, 1])
@pytest.mark.parametrize("paths", [("org", "org"), ("org.a", "org.b"), ("org.a.x", "org.a.y")])
def test_an_item_that_needs_the_whole_max_starts_once_the_running_ones_end(
    org, clock, size, resource, order, priority, paths
):
    org.configure(max={resource: 8}, order=order)
    narrow = [Load("narrow", 1, 2, at=number / 8, fields=size(1), path=paths[0]) for number in range(8)]
    wide = Load("wide", 1, 1, calls=1, at=2.05, fields={**size(8), "priority": priority}, path=paths[1])
    runs = Simulation(org, clock, [*narrow, wide]).run_until(6).runs
    [start] = [run.start for run in runs if run.name == "wide"]
    assert start - wide.at <= 2
    assert runs[-1].name == "narrow"


@pytest.fixture
def running(org):
    """Four items of one cpu fill the max. More wait in org.narrow, and one of four in org.wide has asked."""
    org.configure(max={"cpu": 4})
    fill(org.at("org.narrow"), None, 20, **cpus(1))
    running = take_all(org, lease=1000)
    org.at("org.wide").add(key="wide", priority=5, **cpus(4))
    assert org.at("org.wide").pop(0) is None
    return running


def test_a_claim_is_honoured_by_pops_on_every_node(org, running):
    for item in running:
        assert org.pop(0) is org.at("org.narrow").pop(0) is None
        item.ack()
    assert org.at("org.narrow").pop(0) is None
    assert org.at("org.wide").pop(0).key == "wide"


def test_a_claim_lets_other_resources_and_better_items_go(org, running):
    running[0].ack()
    org.at("org.narrow").add(key="gpu", resources={"gpu": 1})
    org.at("org.narrow").add(key="better", priority=9, **cpus(1))
    assert keys(take_all(org.at("org.narrow"))) == ["better", "gpu"]


def test_a_claim_lasts_while_it_is_asked_for_and_lapses_after(org, clock, running):
    running[0].ack()
    for _ in range(5):
        clock.advance(2)
        assert org.at("org.wide").pop(0) is org.at("org.narrow").pop(0) is None
    clock.advance(LAPSE)
    assert org.at("org.narrow").pop(0)


def test_a_claim_is_replaced_by_that_of_a_better_item(org, running):
    org.at("org.better").add(key="better", priority=9, **cpus(2))
    assert org.at("org.better").pop(0) is org.at("org.wide").pop(0) is None
    org.ack_many(running)
    assert org.at("org.wide").pop(0) is None
    assert org.at("org.better").pop(0).key == "better"


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda wide: wide.delete("wide"), id="deleted"),
        pytest.param(lambda wide: wide.purge(), id="purged"),
        pytest.param(lambda wide: wide.drop(), id="dropped"),
        pytest.param(lambda wide: wide.pause(), id="paused"),
        pytest.param(lambda wide: wide.set_flow("*", paused=True), id="its flow paused"),
        pytest.param(lambda wide: wide.update("wide", delay=60), id="delayed"),
        pytest.param(lambda wide: wide.update("wide", priority=-1), id="ranked lower"),
        pytest.param(lambda wide: wide.configure(max={"cpu": 3}), id="past a max"),
    ],
)
@pytest.mark.parametrize("limited", ["org", "org.team"])
@pytest.mark.parametrize("pop_at", ["org", "org.team.narrow"])
def test_a_claim_ends_at_once_when_its_item_is(org, waiters, change, limited, pop_at):
    wide, narrow = org.at("org.team.wide"), org.at("org.team.narrow")
    org.at(limited).configure(max={"cpu": 4})
    fill(narrow, None, 2, **cpus(1))
    assert narrow.pop(0)
    wide.add(key="wide", priority=5, **cpus(4))
    assert wide.pop(0) is None
    pop = waiters.block(org.at(pop_at))
    change(wide)
    assert pop.result(PATIENCE).queue == narrow.path


def test_an_item_that_waits_for_its_own_max_claims_nothing_above(org):
    org.configure(max={"cpu": 8})
    org.at("org.a").configure(max={"cpu": 4})
    fill(org.at("org.a"), None, 2, priority=9, **cpus(4))
    fill(org.at("org.b"), None, 9, **cpus(1))
    assert [item.queue for item in take_all(org)] == ["org.a"] + ["org.b"] * 4


def on(name):
    return {"host": name, "capacity": {"cpu": 4}, "lease": 1000}


def test_an_item_claims_one_host_and_the_others_go_on(org):
    fill(org, None, 20, **cpus(1))
    running = {name: take_all(org, **on(name)) for name in "xyz"}
    org.add(key="wide", priority=1, **cpus(4))
    refilled = {}
    for name, items in running.items():
        items.pop().ack()
        refilled[name] = len(take_all(org, **on(name)))
    assert refilled == {"x": 0, "y": 1, "z": 1}
    org.ack_many(running["x"])
    assert keys(take_all(org, **on("x"))) == ["wide"]


def test_the_claim_on_a_host_holds_against_its_workers_on_other_queues(org):
    fill(org.at("org.narrow"), None, 9, **cpus(1))
    running = take_all(org.at("org.narrow"), **on("x"))
    org.at("org.wide").add(key="wide", priority=1, **cpus(4))
    assert org.at("org.wide").pop(0, **on("x")) is None
    org.ack_many(running)
    assert org.at("org.narrow").pop(0, **on("x")) is None
    assert org.at("org.wide").pop(0, **on("x")).key == "wide"


def test_the_claim_on_a_host_lapses_when_its_workers_ask_only_for_other_queues(org, clock):
    fill(org.at("org.narrow"), None, 9, **cpus(1))
    running = take_all(org.at("org.narrow"), **on("x"))
    org.at("org.wide").add(key="wide", priority=1, **cpus(4))
    assert org.at("org.wide").pop(0, **on("x")) is None
    org.ack_many(running)
    taken = []
    for _ in range(LAPSE + 1):
        clock.advance(1)
        taken += take_all(org.at("org.narrow"), **on("x"))
    assert len(taken) == 4


def test_a_claim_moves_to_another_host_when_the_first_stops_asking(org, clock):
    fill(org, None, 20, **cpus(1))
    running = {name: take_all(org, **on(name)) for name in "xy"}
    org.add(key="wide", priority=1, **cpus(4))
    assert org.pop(0, **on("x")) is None
    clock.advance(LAPSE)
    for item in running["y"]:
        assert org.pop(0, **on("y")) is None
        item.ack()
    assert org.pop(0, **on("y")).key == "wide"


def test_a_host_is_free_again_once_the_item_that_claimed_it_runs_elsewhere(org):
    fill(org, None, 9, **cpus(1))
    take_all(org, **on("x"))[0].ack()
    org.add(key="wide", priority=1, **cpus(4))
    assert org.pop(0, **on("x")) is None
    assert org.pop(0, **on("y")).key == "wide"
    assert org.pop(0, **on("x"))


def test_an_item_that_needs_a_whole_host_and_the_whole_max_does_not_starve(org):
    org.configure(max={"cpu": 4})
    fill(org, None, 99, **cpus(1))
    running = [org.pop(0, **on(name)) for name in "xxyy"]
    org.add(key="wide", priority=1, **cpus(4))
    taken = []
    for item in running:
        item.ack()
        taken += take_all(org, **on("x")) + take_all(org, **on("y"))
    assert keys(taken) == ["wide"]


def test_a_small_host_leaves_the_max_to_an_item_whose_big_host_is_asking(org):
    small = {"host": "small", "capacity": {"cpu": 2}}
    org.configure(max={"cpu": 4})
    fill(org, None, 9, **cpus(1))
    running = take_all(org, **small)
    org.add(key="wide", priority=1, **cpus(4))
    assert org.pop(0, **on("big")) is None
    org.ack_many(running)
    assert org.pop(0, **small) is None
    assert org.pop(0, **on("big")).key == "wide"
