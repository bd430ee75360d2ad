"""What an add, an update or a delete does to a key in each of its states."""

import pytest

from rq_prio import LeaseLost
from tests.core.helpers import counts, drain, keys, plain_and_scheduled

pytestmark = plain_and_scheduled


def test_an_add_with_no_key_makes_a_unique_one(q):
    added = [q.add("same"), *q.add_many([{"payload": "same"}] * 300)]
    assert {outcome for _, outcome in added} == {"added"}
    assert drain(q) == keys(added)
    assert len(set(keys(added))) == 301


def test_any_text_is_a_key_of_its_own(q):
    odd = ["a", "A", "a ", "a\0", "a\0b", "a:b", "+a", "!a", "a{b}c", "*", "é", "e\u0301", "ÿ", "🔑", "\n", "7", "007"]
    q.add_many({"key": key, "payload": key} for key in odd)
    assert [q.get(key).payload for key in odd] == odd
    assert drain(q) == odd


def test_queues_and_prefixes_do_not_share_keys(q, make_queue, clock):
    others = [q.at(q.path + "2"), make_queue(q.path, prefix="other", clock=clock)]
    assert [queue.add(key="k").outcome for queue in (q, *others)] == ["added"] * 3
    assert q.delete("k")
    assert ["k" in queue for queue in others] == [True, True]


@pytest.mark.parametrize(
    ("if_exists", "outcome", "payload", "priority", "delay"),
    [("merge", "merged", "new", 5, 10), ("replace", "replaced", "new", 1, 10), ("keep", "kept", "old", 5, 20)],
)
def test_an_add_on_a_waiting_key(q, clock, if_exists, outcome, payload, priority, delay):
    q.add("old", key="k", priority=5, delay=20)
    assert q.add("new", key="k", priority=1, delay=10, if_exists=if_exists) == ("k", outcome)
    [item] = q.items()
    assert (item.payload, item.priority, item.ready_at) == (payload, priority, clock() + delay)


def test_a_merge_leaves_what_it_does_not_give_and_a_replace_does_not(q):
    q.add("old", key="k", ttl=60, cost=3)
    q.add(key="k", cost=4)
    item = q.get("k")
    assert (item.payload, item.ttl, item.cost) == ("old", 60, 4)
    q.add(key="k", if_exists="replace")
    item = q.get("k")
    assert (item.payload, item.ttl, item.cost) == (None, None, 1)


@pytest.mark.parametrize("payload", [0, False, "", b"", [], {}], ids=repr)
def test_a_merge_takes_an_empty_payload_as_given(q, payload):
    q.add("old", key="k")
    q.add(payload, key="k")
    assert repr(q.get("k").payload) == repr(payload)


def test_repeats_within_one_batch_act_like_separate_adds(q):
    added = q.add_many(
        [
            {"key": "k", "payload": 1, "priority": 3},
            {"key": "k", "payload": 2},
            {"key": "k", "payload": 3, "if_exists": "keep"},
        ]
    )
    assert [outcome for _, outcome in added] == ["added", "merged", "kept"]
    assert [(item.payload, item.priority) for item in q.items()] == [(2, 3)]


@pytest.mark.parametrize(
    ("change", "order"),
    [
        (lambda q: q.add("new", key="a"), "ab"),
        (lambda q: q.add("new", key="a", priority=-1, delay=5, ttl=60), "ab"),
        (lambda q: q.update("a", payload="new"), "ab"),
        (lambda q: q.update("a", priority=0), "ab"),
        (lambda q: q.update("a"), "ab"),
        (lambda q: q.update("a", priority=1) and q.update("a", priority=0), "ba"),
        (lambda q: q.update("a", delay=1) and q.update("a", delay=0), "ba"),
        (lambda q: q.add(key="a", if_exists="replace"), "ba"),
    ],
    ids=["merge", "weaker merge", "payload", "same priority", "nothing", "priority", "time", "replace"],
)
def test_an_item_keeps_its_place_unless_its_priority_or_time_changes(q, change, order):
    q.add_many([{"key": "a"}, {"key": "b"}])
    assert change(q)
    assert drain(q) == list(order)


@pytest.mark.parametrize("call", ["add", "update"])
def test_only_a_different_payload_starts_the_attempts_afresh(q, call):
    q.add("old", key="k")
    q.pop().retry(60, error="boom")
    getattr(q, call)(key="k", payload="old", priority=1)
    assert (q.get("k").attempt, q.get("k").error) == (2, "boom")
    getattr(q, call)(key="k", payload="new")
    assert (q.get("k").attempt, q.get("k").error) == (1, None)


def test_update_sets_exactly_the_given_fields_up_or_down(q, clock):
    def fields():
        item = q.get("k")
        return item.payload, item.priority, item.ready_at - clock()

    q.add("old", key="k", priority=5, delay=10)
    assert q.update("k", priority=-5) is True
    assert fields() == ("old", -5, 10)
    assert q.update("k", at=clock() + 50) and fields() == ("old", -5, 50)
    assert q.update("k", payload=None) and fields() == (None, -5, 50)


def test_update_is_false_where_nothing_waits(q):
    assert q.update("absent", priority=1) is False
    q.add_many([{"key": "dead"}, {"key": "leased"}])
    q.pop_many(2)[0].fail("boom")
    assert [q.update(key, priority=1) for key in ("absent", "dead", "leased")] == [False] * 3
    assert counts(q) == {"leased": 1, "dead": 1}


@pytest.mark.parametrize("if_exists", ["merge", "replace", "keep"])
@pytest.mark.parametrize("end", ["ack", "fail", "delete"])
def test_a_key_that_has_ended_is_added_afresh(q, if_exists, end):
    q.add("old", key="k", priority=5)
    {"ack": lambda: q.pop().ack(), "fail": lambda: q.pop().fail("boom"), "delete": lambda: q.delete("k")}[end]()
    assert "k" not in q
    assert q.add("new", key="k", if_exists=if_exists).outcome == "added"
    item = q.pop(0)
    assert (item.payload, item.priority, item.attempt, item.error) == ("new", 0, 1, None)


class TestFollowUps:
    @pytest.fixture
    def running(self, q):
        q.add("old", key="k", priority=5)
        return q.pop(lease=30)

    def test_keep_makes_none(self, q, running):
        assert q.add_if_absent("new", key="k").outcome == "kept"
        running.ack()
        assert counts(q) == {}

    @pytest.mark.parametrize(("if_exists", "priority"), [("merge", 2), ("replace", 1)])
    def test_further_adds_act_on_the_one_follow_up(self, q, running, if_exists, priority):
        q.add("second", key="k", priority=2)
        assert q.add("third", key="k", priority=1, if_exists=if_exists).outcome == "follow_up"
        assert len(q) == 1 and q.peek() is None and q.get("k").payload == "old"
        running.ack()
        assert [(item.payload, item.priority) for item in q.pop_many(9)] == [("third", priority)]

    def test_update_changes_it_and_not_the_running_item(self, q, running):
        q.add("second", key="k")
        assert q.update("k", payload="third", priority=-1)
        assert (q.get("k").payload, q.get("k").priority) == ("old", 5)
        running.ack()
        assert (q.get("k").payload, q.get("k").priority) == ("third", -1)

    @pytest.mark.parametrize(("delay", "ready_after"), [(0, 10), (4, 10), (25, 25)])
    def test_it_is_ready_at_the_later_of_its_time_and_the_end_of_the_lease(self, q, clock, running, delay, ready_after):
        start = clock()
        q.add("new", key="k", delay=delay)
        clock.advance(10)
        running.ack()
        assert q.get("k").ready_at == start + ready_after

    @pytest.mark.parametrize("end", ["ack", "again", "retry", "fail", "release", "expiry", "last attempt"])
    def test_it_takes_the_key_however_the_lease_ends(self, q, clock, running, end):
        q.add("new", key="k")
        {
            "ack": running.ack,
            "again": lambda: running.ack(again=60),
            "retry": lambda: running.retry(60, error="boom"),
            "fail": lambda: running.fail("boom"),
            "release": running.release,
            "expiry": lambda: clock.advance(30),
            "last attempt": lambda: (q.configure(max_attempts=1), running.retry()),
        }[end]()
        assert [(item.payload, item.attempt, item.error) for item in q.pop_many(9, 0)] == [("new", 1, None)]
        assert len(q) == 0
        assert [letter.payload for letter in q.dead()] == ["old"] * (end in ("fail", "last attempt"))

    def test_a_retry_merges_its_priority_and_time_into_it(self, q, clock, running):
        q.add("new", key="k", priority=1, delay=100)
        running.retry(7, priority=3)
        item = q.get("k")
        assert (item.payload, item.priority, item.ready_at) == ("new", 3, clock() + 7)

    def test_a_replacement_with_no_payload_runs_with_none(self, q, running):
        q.add(key="k", if_exists="replace")
        running.retry(0)
        assert q.pop(0).payload is None


class TestDelete:
    def test_it_says_whether_there_was_an_item(self, q):
        assert q.delete("k") is False
        q.add_many([{"key": "k"}, {"key": "later", "delay": 5}])
        assert [q.delete(key) for key in ("k", "later", "k")] == [True, True, False]
        assert (q.get("k"), q.pop(0), counts(q)) == (None, None, {})

    @pytest.mark.parametrize("end", [("ack",), ("retry", 0), ("fail", "boom"), ("release",)], ids=lambda end: end[0])
    def test_it_revokes_the_lease_and_drops_the_follow_up(self, q, end):
        q.add(key="k")
        item = q.pop()
        q.add(key="k")
        assert q.delete("k") is True
        assert (q.get("k"), "k" in q, q.delete("k")) == (None, False, False)
        with pytest.raises(LeaseLost):
            getattr(item, end[0])(*end[1:])
        assert counts(q) == {}

    @pytest.mark.parametrize("end", ["holder", "expiry"])
    def test_a_new_item_waits_until_the_revoked_lease_ends(self, q, clock, end):
        q.add("old", key="k")
        revoked = q.pop(lease=30)
        q.delete("k")
        assert q.add_if_absent("new", key="k").outcome == "added"
        with pytest.raises(LeaseLost):
            revoked.extend(60)
        clock.advance(29.999)
        assert q.pop(0) is None
        if end == "holder":
            with pytest.raises(LeaseLost):
                revoked.ack()
        else:
            clock.advance(0.001)
        assert [(item.payload, item.attempt) for item in q.pop_many(9, 0)] == [("new", 1)]

    def test_it_leaves_dead_letters_alone(self, q):
        q.add(key="k")
        q.pop().fail("boom")
        assert q.delete("k") is False
        assert q.get("k").state == "dead"


@pytest.mark.parametrize("payload", [1, b"x" * 5000], ids=["small", "large"])
def test_a_running_key_added_again_with_no_payload_keeps_its_payload_and_flow(make_queue, path, payload):
    queue = make_queue(path)
    queue.add(payload, key="k", flow="f")
    running = queue.pop(0)
    queue.add(key="k", priority=4)
    running.retry(0)
    again = queue.pop(0)
    assert (again.payload, again.flow, again.priority) == (payload, "f", 4)
