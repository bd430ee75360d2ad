import pytest

from tests.chaos.checker import check
from tests.chaos.history import Ack, Add, Fault, History, Run

FAILOVER = Fault("failover", 10, 12, 1, changes_primary=True)


def run(lease_id, started, ended, *, key="p-1", version=1, succeeded=True, gpus=1):
    return Run("org.ml", key, version, lease_id, started, ended, succeeded, None, 1, gpus)


def add(version=1, outcome="added", key="p-1"):
    return Add("org.ml", key, version, outcome)


def ack(lease_id, known_at, accepted=True):
    return Ack(lease_id, "org.ml", accepted, known_at)


@pytest.mark.parametrize(
    ("breach", "history"),
    [
        ("lost_adds", History([add()], faults=[FAILOVER])),
        ("lost_adds", History([add()], [run(1, 0, 1, succeeded=False)])),
        ("lost_adds", History([add(2)], [run(1, 0, 1)])),
        ("repeated_adds", History([add(outcome="merged")], [run(1, 0, 1)])),
        ("stale_acks", History([], [run(1, 0, 3), run(2, 2, 4)], [ack(1, 3)], [FAILOVER])),
        ("double_leases", History([], [run(1, 0, 1), run(2, 0.5, 1)])),
        ("passed_quotas", History([], [run(1, 0, 1, gpus=4), run(2, 0.5, 1, key="p-2", gpus=3)])),
        ("slow_recoveries", History(faults=[FAILOVER._replace(recovery=5.1)])),
    ],
)
def test_each_breach_is_found_by_its_own_check(breach, history):
    assert list(check(history)) == [breach]


@pytest.mark.parametrize(
    "history",
    [
        History([add(1, key="p-hot"), add(2, "merged", "p-hot")], [run(1, 0, 1, key="p-hot", version=2)]),
        History([], [run(1, 0, 3, gpus=6), run(2, 2, 4, gpus=6)], [ack(1, 3, accepted=False), ack(2, 4)]),
        History([], [run(1, 10, 11), run(2, 10.5, 11)], [ack(1, 11), ack(2, 11)], [FAILOVER]),
    ],
    ids=["a merged version is skipped", "a frozen holder is refused", "a failover undoes a pop and an ack"],
)
def test_what_the_promises_allow_is_no_breach(history):
    assert check(history) == {}
