"""The fair queuing cases, and proof that simpler schedulers fail them."""

import pytest

from tests import cases
from tests.flows.simulation import Load, Simulation, by_flow, first_in_first_out, round_robin

CASES = cases.load("fair_queuing")


def loads_of(case):
    for flow in case["flows"]:
        fields = {
            # An item wider than the max is refused. One that fills it runs alone, as the cases ask.
            "seats": min(flow["seats"], case["limit"]),
            "cooldown": flow["additional_latency"],
            "cooldown_seats": flow["final_seats"],
        }
        for start in flow["starts"]:
            yield Load(flow["name"], flow["duration"], think=flow["think"], fields=fields, seats=flow["seats"], **start)


def misses(queue, clock, case, sharing):
    """The work that is outside its margin, as (flow, expected, got)."""
    queue.configure(max={"seats": case["limit"]})
    simulation = Simulation(queue, clock, list(loads_of(case)), sharing=sharing)
    simulation.run_until(case["windows"][-1]["to"])
    return [
        (name, expected, got)
        for window in case["windows"]
        for name, expected in window["seat_seconds"].items()
        if (got := simulation.work(window["from"], window["to"])[name]) != pytest.approx(expected, rel=window["margin"])
    ]


@pytest.mark.parametrize("case", CASES, ids=cases.name_of)
def test_flows_get_the_expected_work(make_real_queue, clock, case):
    assert misses(make_real_queue(clock=clock), clock, case, by_flow) == []


@pytest.mark.parametrize("case", [case for case in CASES if case["defeats_fifo"]], ids=cases.name_of)
def test_first_in_first_out_fails_the_case(make_real_queue, clock, case):
    assert misses(make_real_queue(clock=clock), clock, case, first_in_first_out)


@pytest.mark.parametrize("case", [case for case in CASES if "not equal turns" in case["name"]], ids=cases.name_of)
def test_round_robin_by_count_fails_the_case(make_real_queue, clock, case):
    assert misses(make_real_queue(clock=clock), clock, case, round_robin)
