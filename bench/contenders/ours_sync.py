"""rq-prio through `Queue` and a threaded `Worker`, with default settings."""

import os

import rq_prio
from bench.contenders.handler import handle_item
from bench.workload import QUEUE

queue = rq_prio.Queue(QUEUE, os.environ["BENCH_URL"])
add, add_many = queue.add, queue.add_many


def work(concurrency: int) -> None:
    rq_prio.Worker(queue, handle_item, concurrency=concurrency).run()
