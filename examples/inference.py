"""Three teams share eight simulated GPUs on hosts of different sizes, each team within its rate of tokens.

    python examples/inference.py

Chat is guaranteed half of the GPUs. Search is held to two. Research runs a model that fills the largest host.
"""

import threading
import time
from collections import Counter, defaultdict
from functools import partial

from rq_prio import Item, Queue, Worker

HOSTS = {
    "large": {"gpu": 4, "memory": "320Gi"},
    "medium": {"gpu": 2, "memory": "80Gi"},
    "small-1": {"gpu": 1, "memory": "24Gi"},
    "small-2": {"gpu": 1, "memory": "24Gi"},
}
TEAMS = {
    "chat": {"guaranteed": {"gpu": 4}, "rate": "30000/s", "burst": 2000},
    "search": {"guaranteed": {"gpu": 1}, "max": {"gpu": 2}, "rate": "10000/s", "burst": 1000},
    "research": {"guaranteed": {"gpu": 3}, "rate": "8000/s", "burst": 4000},
}
# How many requests each team makes, what its model needs, and the most tokens that a request may take.
REQUESTS = {
    "chat": (80, {"gpu": 1, "memory": "20Gi"}, 500),
    "search": (60, {"gpu": 0.5, "memory": "8Gi"}, 200),
    "research": (4, {"gpu": 4, "memory": "300Gi"}, 4000),
}
TOKENS_A_GPU_SECOND = 4000


class Gpus:
    """Stands in for the models, and keeps count of what each team and host does."""

    def __init__(self) -> None:
        self._lock, self._in_use = threading.Lock(), defaultdict[str, float](float)
        self.requests, self.tokens, self.peak = Counter[str](), Counter[str](), defaultdict[str, float](float)

    def generate(self, host: str, item: Item) -> None:
        team, gpus = item.queue.rpartition(".")[2], item.resources["gpu"]
        tokens = item.payload["max_tokens"] * 3 // 4
        with self._lock:
            for name in (team, host):
                self._in_use[name] += gpus
                self.peak[name] = max(self.peak[name], self._in_use[name])
                self.requests[name] += 1
                self.tokens[name] += tokens
        time.sleep(tokens / gpus / TOKENS_A_GPU_SECOND)
        with self._lock:
            for name in (team, host):
                self._in_use[name] -= gpus
        item.ack(cost=tokens)  # The team gets back the tokens that the answer did not use.


def serve(gpus: Gpus) -> None:
    cluster = Queue("example-inference")
    try:
        for team, (count, resources, max_tokens) in REQUESTS.items():
            queue = cluster.at(f"{cluster.path}.{team}")
            queue.configure(**TEAMS[team])
            request = {"payload": {"max_tokens": max_tokens}, "resources": resources, "cost": max_tokens}
            queue.add_many([request] * count)
        cluster.close_queue()  # The workers end once it has drained.

        workers = [Worker(cluster, partial(gpus.generate, host), host=host, capacity=HOSTS[host]) for host in HOSTS]
        threads = [threading.Thread(target=worker.run, daemon=True) for worker in workers]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        cluster.drop(recursive=True)


if __name__ == "__main__":
    gpus = Gpus()
    serve(gpus)
    print("          requests  tokens  most GPUs at once")
    for name in (*TEAMS, *HOSTS):
        print(f"{name:9} {gpus.requests[name]:8} {gpus.tokens[name]:7} {gpus.peak[name]:18g}")
