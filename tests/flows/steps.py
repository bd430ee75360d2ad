"""Small steps that the tests of flows and trees share."""


def fill(queue, flow, count, **fields):
    queue.add_many({"flow": flow, **fields} for _ in range(count))


def run_singly(queue, clock, count, seconds=1, **options):
    """Runs items one at a time, and returns them."""
    items = []
    for _ in range(count):
        item = queue.pop(0, lease=2 * seconds, **options)
        clock.advance(seconds)
        item.ack()
        items.append(item)
    return items


def serve(queue, clock, count, **options):
    """Runs items one at a time, and returns their flows."""
    return [item.flow for item in run_singly(queue, clock, count, **options)]


def take_all(queue, **options):
    return queue.pop_many(10_000, 0, **options)


def keys(items):
    return [item.key for item in items]


def footprint(client):
    """How many entries the Redis holds, in all of its keys."""
    return sum(client.hlen(key) if client.type(key) == b"hash" else client.zcard(key) for key in client.scan_iter())


def let_time_pass(queue, clock):
    """Lets every timer run out, and does the upkeep that is then due."""
    for _ in range(4):
        clock.advance(3600)
        assert queue.pop(0) is None
