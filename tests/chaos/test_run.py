from tests.chaos import checker
from tests.chaos.run import run_stage


def test_the_promises_hold_through_every_fault_of_a_single_server(tmp_path):
    verdict = run_stage("single", tmp_path, seed=1, items=5000, faults=10, rate=1000)
    assert verdict.breaches == {}
    assert len({fault.name for fault in verdict.history.faults}) == 10
    assert len(verdict.history.adds) >= 5000
    assert any(peak == limit for peak, limit in checker.quota_peaks(verdict.history).values())


def test_faults_that_are_planted_on_purpose_are_caught(tmp_path):
    verdict = run_stage("sabotaged", tmp_path, seed=1, items=1000, faults=3, rate=1000)
    assert verdict.breaches.keys() >= {"lost_adds", "stale_acks", "passed_quotas", "leaks"}
