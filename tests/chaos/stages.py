"""The deployments of a fault run, and the faults of each. A fault returns once a server is serving again."""

import os
import random
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack

from tests.chaos import workload
from tests.chaos.fleet import Fleet
from tests.support.cluster import Cluster
from tests.support.proxy import Proxy
from tests.support.sentinel import SentinelDeployment
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

_CLIENT_NAME = "chaos"
_RECHECK = 1.1  # Clients learn within a second that a replica is back. A second failure before then may lose adds.


class Stage:
    """The faults that any deployment can have."""

    url: str
    fleet: Fleet

    def __init__(self, draw: random.Random) -> None:
        self.draw = draw

    def primaries(self) -> list[RedisServer]:
        raise NotImplementedError

    def faults(self) -> list[Callable[[], object]]:
        return [
            self.cut_connections,
            self.flush_scripts,
            self.kill_worker,
            self.kill_supervised_child,
            self.freeze_worker,
            self.skew_worker_clock,
        ]

    def failovers(self) -> list[Callable[[], object]]:
        """Faults after which a replica serves, and may lack the last pops and acks."""
        return []

    def mend(self) -> None:
        """Restores the replicas after a failover."""

    @property
    def fleet_url(self) -> str:
        return f"{self.url}?client_name={_CLIENT_NAME}"

    def cut_connections(self) -> None:
        for server in self.primaries():
            for client in server.admin.client_list():
                if client["name"] == _CLIENT_NAME:
                    server.admin.client_kill_filter(client["id"])

    def flush_scripts(self) -> None:
        for server in self.primaries():
            server.admin.script_flush()

    def kill_worker(self, clock_skew: float = 0) -> None:
        worker = self.draw.choice(self.fleet.workers)
        worker.kill()
        worker.start(clock_skew)

    def kill_supervised_child(self) -> None:
        os.kill(self.fleet.supervised.handler_pid, signal.SIGKILL)

    def freeze_worker(self) -> None:
        with self.draw.choice(self.fleet.workers).frozen():
            time.sleep(workload.LEASE * self.draw.uniform(1.1, 1.6))

    def skew_worker_clock(self) -> None:
        self.kill_worker(self.draw.choice([-120, 120]))


class Single(Stage):
    """One server with the append-only file, behind a proxy."""

    def __init__(self, draw: random.Random, stack: ExitStack) -> None:
        super().__init__(draw)
        self.server = stack.enter_context(RedisServer("--appendonly", "yes", "--appendfsync", "always"))
        self.proxy = stack.enter_context(Proxy(self.server))
        self.url = self.server.url

    @property
    def fleet_url(self) -> str:
        return super().fleet_url.replace(self.url, self.proxy.url) + "&socket_timeout=2"

    def primaries(self) -> list[RedisServer]:
        return [self.server]

    def faults(self) -> list[Callable[[], object]]:
        return [*super().faults(), self.lose_replies, self.leave_unanswered, self.cut_off, self.kill_server]

    def lose_replies(self, count: int = 30, *, hang: bool = False) -> None:
        goal = self.proxy.dropped_replies + count
        self.proxy.drop_replies(count, hang=hang)
        wait_until(lambda: self.proxy.dropped_replies >= goal, 60)

    def leave_unanswered(self) -> None:
        self.lose_replies(3, hang=True)

    def cut_off(self) -> None:
        with self.proxy.outage():
            time.sleep(self.draw.uniform(0.1, 2 * workload.LEASE))

    def kill_server(self) -> None:
        self.server.kill()
        self.server.start()


class Watched(Stage):
    """A primary with two replicas, under three Sentinels."""

    def __init__(self, draw: random.Random, stack: ExitStack) -> None:
        super().__init__(draw)
        self.deployment = stack.enter_context(SentinelDeployment())
        self.url = self.deployment.url

    def primaries(self) -> list[RedisServer]:
        return [self.deployment.primary]

    def failovers(self) -> list[Callable[[], object]]:
        return [self.sentinel_failover, self.kill_sentinel_primary]

    def sentinel_failover(self) -> None:
        self.deployment.failover()

    def kill_sentinel_primary(self) -> None:
        self.deployment.kill_primary()

    def mend(self) -> None:
        self.deployment.settle()
        time.sleep(_RECHECK)


class Sharded(Stage):
    """A Cluster of three primaries with a replica each."""

    def __init__(self, draw: random.Random, stack: ExitStack) -> None:
        super().__init__(draw)
        self.cluster = stack.enter_context(Cluster(replicas=1))
        self.url = self.cluster.url

    def primaries(self) -> list[RedisServer]:
        return list(self.cluster.primaries)

    def faults(self) -> list[Callable[[], object]]:
        # Both hand over every write, so the checker excuses nothing for them.
        return [*super().faults(), self.migrate_slot, self.cluster_failover]

    def failovers(self) -> list[Callable[[], object]]:
        return [self.kill_cluster_primary]

    def _some_tree(self) -> str:
        return f"{{{self.draw.choice(workload.TREES)}}}"

    def migrate_slot(self) -> None:
        with self.cluster.migrating(self._some_tree(), keys_moved=self.draw.randrange(10)):
            time.sleep(self.draw.uniform(0, 0.5))
        self.cluster.settle()

    def cluster_failover(self) -> None:
        self.cluster.failover(self._some_tree())
        self.mend()

    def kill_cluster_primary(self) -> None:
        self.cluster.kill_primary(self._some_tree())

    def mend(self) -> None:
        self.cluster.settle()
        time.sleep(_RECHECK)


class Sabotaged(Single):
    """Breaks the promises on purpose, to show that the checker notices."""

    def faults(self) -> list[Callable[[], object]]:
        return [self.forget_recent_writes, self.raise_quotas, self.leave_litter]

    def forget_recent_writes(self) -> None:
        journal = max(self.server.folder.glob("appendonlydir/*.incr.aof"))
        with self.fleet.supervised.frozen():  # So that some items wait, or are leased, at the point of return.
            time.sleep(0.3)
            size, confirmed = journal.stat().st_size, self.fleet.items_confirmed
        wait_until(lambda: self.fleet.items_confirmed > confirmed + 300)
        with self.fleet.workers[-1].frozen(), self.fleet.workers[-2].frozen():  # So that some adds never run.
            wait_until(lambda: self.fleet.items_confirmed > confirmed + 1000)
            self.server.kill()
        os.truncate(journal, size)
        self.server.start()

    def raise_quotas(self) -> None:
        workload.configure(self.url, slack=1000)
        confirmed = self.fleet.items_confirmed
        with self.fleet.workers[0].frozen(), self.fleet.workers[1].frozen(), self.fleet.workers[2].frozen():
            wait_until(lambda: self.fleet.items_confirmed > confirmed + 1500)

    def leave_litter(self) -> None:
        self.server.admin.hset("rqprio:{plain}:items", "litter", "")


STAGES = {"single": Single, "sentinel": Watched, "cluster": Sharded, "sabotaged": Sabotaged}
