"""A controller in the manner of Kubernetes: it brings each service to the number of replicas that is wanted.

    python examples/reconciler.py

An item holds no orders, only the name of a service to look at. So any number of events for one service are one
item, and no service is reconciled twice at once. A resync of everything runs at low priority, behind any change.
"""

import asyncio

from rq_prio import AsyncItem, AsyncQueue, AsyncWorker

CHANGE, RESYNC = 0, -100
ROLLOUT_STEP = 0.05


async def main() -> None:
    wanted = {f"service-{number}": 1 for number in range(200)}
    running = wanted | {"service-150": 0}  # One has drifted, and no event says so.
    looked_at = set()

    async def reconcile(item: AsyncItem) -> None:
        name = item.key
        looked_at.add(name)
        await asyncio.sleep(0.005)  # As if it asked a cluster.
        if running[name] == wanted[name]:
            return
        running[name] += 1 if running[name] < wanted[name] else -1
        print(f"{name}: {running[name]} of {wanted[name]} replicas, with {len(looked_at)} services looked at")
        # One step at a time. Looking again is no failure, so it spends no attempt.
        await item.ack(again=ROLLOUT_STEP)

    async with AsyncQueue("example-services") as services:
        await services.add_many({"key": name, "priority": RESYNC} for name in wanted)
        for replicas in (2, 3, 4):  # These merge into the last item of the resync, and lift it to the front.
            wanted["service-199"] = replicas
            await services.add(key="service-199", priority=CHANGE)

        worker = AsyncWorker(services, reconcile, concurrency=4)
        run = asyncio.create_task(worker.run())
        while not run.done():
            if running == wanted and len(looked_at) == len(wanted):
                worker.stop()
            await asyncio.wait([run], timeout=0.1)
        await run
        await services.drop()
    print(f"{sum(running[name] == wanted[name] for name in wanted)} of {len(wanted)} services are as wanted.")


if __name__ == "__main__":
    asyncio.run(main())
