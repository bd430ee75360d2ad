"""Why the order is priority first and time second.

600 low items wait, and 20 urgent ones each ask twice to be run again a moment later, as a job that polls does.
A queue that files delayed items at the back would make each of them wait behind the whole backlog. Here an
urgent item goes first the moment its delay is over.

    python examples/urgent_requeue.py
"""

import time
import uuid
from collections.abc import Callable

from rq_prio import Queue

LOW, URGENT, RUNS_OF_AN_URGENT_ITEM = 600, 20, 3
WORK_SECONDS, DELAY_SECONDS = 0.005, 0.25


def replay(queue: Queue, work: Callable[[float], object] = time.sleep) -> list[str]:
    """The kinds of the items, in the order in which they finished."""
    queue.add_many({"payload": "low"} for _ in range(LOW))
    queue.add_many({"payload": "urgent", "priority": 10} for _ in range(URGENT))
    finished: list[str] = []
    while len(finished) < LOW + URGENT and (item := queue.pop(timeout=5)):
        with item:
            work(WORK_SECONDS)
            if item.payload == "urgent" and item.attempt < RUNS_OF_AN_URGENT_ITEM:
                item.retry(DELAY_SECONDS)
            else:
                finished.append(item.payload)
    return finished


if __name__ == "__main__":
    with Queue(f"urgent-requeue-{uuid.uuid4().hex}") as queue:
        try:
            finished = replay(queue)
        finally:
            queue.drop()
    print(f"When the last urgent item finished, {finished[::-1].index('urgent')} of {LOW} low ones were still waiting.")
