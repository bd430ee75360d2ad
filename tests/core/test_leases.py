"""Leases, retries and dead letters."""

import pytest

from rq_prio import InvalidInput, LeaseLost
from tests.core.helpers import counts, drain, keys, plain_and_scheduled

pytestmark = plain_and_scheduled

CALLS = [("ack",), ("retry", 0), ("fail", "boom"), ("release",), ("extend", 60)]


def add(queue, names):
    queue.add_many({"key": name, "payload": name.upper()} for name in names)


def test_a_popped_item_tells_all_about_itself(q, clock):
    q.add({"n": 1}, key="k", priority=-3, ttl=9)
    added_at = clock()
    clock.advance(2)
    item = q.pop()
    assert (item.key, item.payload, item.priority, item.queue, item.ttl) == ("k", {"n": 1}, -3, q.path, 9)
    assert (item.state, item.attempt, item.error, item.lost) == ("leased", 1, None, False)
    assert (item.ready_at, item.started_at) == (added_at, clock())


def test_lease_ids_only_grow_even_across_a_drop_of_the_tree(q):
    add(q, "abc")
    items = q.pop_many(2)
    items[0].release()
    items.append(q.pop())
    q.at(q.path.partition(".")[0]).drop(recursive=True)
    add(q, "a")
    ids = [item.lease_id for item in (*items, q.pop())]
    assert ids == sorted(set(ids))


def test_the_first_expiry_returns_an_item_to_its_old_place_and_later_ones_back_off(q, clock):
    q.configure(backoff=100)
    add(q, "ab")
    q.pop(lease=10)
    clock.advance(9.999)
    assert q.peek().key == "b"
    clock.advance(0.001)
    second = q.pop(lease=10)
    assert (second.key, second.attempt) == ("a", 2)
    clock.advance(10)
    assert 150 <= q.get("a").ready_at - clock() <= 200
    assert q.stats().expired == 2


def test_a_late_ack_is_accepted_if_nobody_has_reclaimed_the_item(q, clock):
    add(q, "a")
    item = q.pop(lease=1)
    clock.advance(60)
    item.ack()
    assert counts(q) == {}


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_a_holder_that_lost_its_lease_can_do_nothing(q, clock, call):
    add(q, "a")
    stale = q.pop(lease=1)
    clock.advance(1)
    current = q.pop(lease=5)
    with pytest.raises(LeaseLost, match="'a'"):
        getattr(stale, call[0])(*call[1:])
    assert stale.lost
    assert q.get("a").lease_id == current.lease_id
    clock.advance(5)
    assert q.get("a").state != "leased"


def test_an_item_is_settled_only_once(q):
    add(q, "a")
    item = q.pop()
    item.ack()
    for name, *arguments in CALLS:
        with pytest.raises(LeaseLost, match="settled already"):
            getattr(item, name)(*arguments)
    assert (item.lost, q.stats().acked, counts(q)) == (False, 1, {})


def test_an_item_that_was_only_looked_at_cannot_be_settled(q):
    add(q, "a")
    for name, *arguments in CALLS:
        with pytest.raises(InvalidInput, match="not leased"):
            getattr(q.peek(), name)(*arguments)
    assert counts(q) == {"ready": 1}


@pytest.mark.parametrize("seconds", [1, 100])
def test_extend_makes_the_lease_end_that_long_from_now(q, clock, seconds):
    add(q, "a")
    item = q.pop(lease=30)
    clock.advance(5)
    item.extend(seconds)
    clock.advance(seconds - 0.001)
    assert q.pop(0) is None
    clock.advance(0.001)
    assert q.pop(0).attempt == 2


def test_release_gives_the_old_place_back_and_spends_no_attempt(q, clock):
    add(q, "abc")
    first, second = q.pop_many(2)
    clock.advance(1)
    second.release()
    first.release()
    assert [(item.key, item.attempt) for item in q.pop_many(3)] == [("a", 1), ("b", 1), ("c", 1)]


def test_a_retry_goes_behind_its_equals_and_keeps_its_error(q):
    add(q, "ab")
    q.pop().retry(0, error="boom")
    assert [(item.key, item.attempt, item.error) for item in q.pop_many(2)] == [("b", 1, None), ("a", 2, "boom")]


def test_a_retry_may_set_any_priority(q):
    q.add(key="k", priority=5)
    for priority in (0, -(2**31), 2**31 - 1):
        q.pop().retry(0, priority=priority)
        assert q.get("k").priority == priority


def test_backoff_doubles_up_to_its_max(q, clock):
    q.configure(backoff=2, backoff_max=10)
    add(q, "a")
    for longest in (2, 4, 8, 10, 10):
        q.pop(0).retry()
        assert 0.75 * longest <= q.get("a").ready_at - clock() <= longest
        clock.advance(longest)


def test_items_that_fail_together_do_not_come_back_together(q):
    add(q, "abcdefgh")
    for item in q.pop_many(8):
        item.retry()
    assert len({item.ready_at for item in q.items()}) > 4


@pytest.mark.parametrize(("settings", "dead"), [({}, 1), ({"max_attempts": None}, 0)], ids=["default", "no limit"])
def test_an_item_has_twenty_attempts_by_default(q, settings, dead):
    q.configure(**settings)
    add(q, "a")
    for attempt in range(1, 21):
        q.pop(0).retry(0, error=f"failure {attempt}")
    assert (q.stats().dead, q.get("a").error) == (dead, "failure 20")


def test_again_succeeds_and_queues_the_item_afresh(q, clock):
    q.add("p", key="k", priority=4)
    q.pop().retry(0, error="boom")
    q.pop().ack(again=60)
    item = q.get("k")
    assert (item.payload, item.priority, item.attempt, item.error) == ("p", 4, 1, None)
    assert (item.ready_at, q.stats().acked) == (clock() + 60, 1)


def test_again_with_no_delay_is_not_a_plain_ack(q):
    add(q, "ab")
    q.pop().ack(again=0)
    assert drain(q) == ["b", "a"]


def test_ack_many_acks_the_rest_and_then_reports_lost_leases(q):
    add(q, "abcd")
    items = q.pop_many(4)
    items[0].ack()
    q.delete("b")
    with pytest.raises(LeaseLost, match=r"1 of 5.*'b'"):
        q.ack_many([*items, items[3]])
    assert (counts(q), q.stats().acked) == ({}, 3)


def test_a_receipt_settles_a_lease_from_elsewhere(q, make_queue, clock):
    q.add(key="a b:é")
    make_queue(q.path, clock=clock).from_receipt(q.pop().receipt).retry(0, error="boom")
    assert q.pop(0).error == "boom"


def test_a_long_error_is_cut_in_the_middle(q):
    add(q, "a")
    q.pop().fail("start " + "é\ud800" * 100_000 + " end")
    error = q.get("a").error
    assert error.startswith("start ") and error.endswith(" end") and len(error.encode()) <= 4096


class TestDeadLetters:
    @pytest.fixture(autouse=True)
    def letters(self, q):
        add(q, "abc")
        for item in q.pop_many(3):
            item.fail(f"{item.key} broke")

    def test_they_stay_with_their_payloads_and_errors(self, q, clock):
        died_at = clock()
        clock.advance(10 * 365 * 86400)
        assert [(each.state, each.payload, each.error, each.died_at) for each in q.dead()] == [
            ("dead", key.upper(), f"{key} broke", died_at) for key in "abc"
        ]
        assert (len(q), q.pop(0), keys(q.items())) == (0, None, [])

    def test_get_gives_the_live_item_or_else_the_latest_letter(self, q):
        q.add("again", key="a")
        assert q.get("a").state == "ready"
        q.pop().fail("broke again")
        assert (q.get("a").payload, keys(q.dead())) == ("again", list("abca"))

    def test_retry_dead_queues_them_afresh(self, q):
        assert (q.retry_dead("b"), q.retry_dead("absent"), q.retry_dead()) == (1, 0, 2)
        assert [(each.payload, each.attempt, each.error) for each in q.pop_many(9)] == [(p, 1, None) for p in "BAC"]
        assert counts(q) == {"leased": 3}

    def test_retry_dead_leaves_alone_one_whose_key_is_live_again(self, q):
        q.add_many([{"key": "a", "payload": "running"}, {"key": "b", "payload": "waiting"}])
        q.pop()
        assert q.retry_dead() == 1
        assert (keys(q.dead()), q.get("b").payload) == (["a", "b"], "waiting")

    def test_retry_dead_takes_the_latest_letter_of_a_key(self, q):
        q.add("newer", key="a")
        q.pop().fail("boom")
        assert q.retry_dead("a") == 1
        assert q.pop().payload == "newer"

    def test_purge_dead_removes_every_letter_of_a_key_or_all(self, q):
        add(q, ["a", "ab"])
        for item in q.pop_many(2):
            item.fail("boom")
        add(q, "a")
        assert (q.purge_dead("a"), keys(q.dead())) == (2, ["b", "c", "ab"])
        assert (q.purge_dead(), counts(q)) == (3, {"ready": 1})
