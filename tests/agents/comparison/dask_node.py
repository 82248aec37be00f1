"""A Dask scheduler, or given its address a worker, that listens on 127.0.0.1 alone and prints where."""

import asyncio
import sys

import distributed.utils
from distributed import Scheduler, Worker

LOCAL = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}


async def serve(*scheduler):
    async with Worker(*scheduler, nthreads=2, **LOCAL) if scheduler else Scheduler(**LOCAL) as node:
        print(node.address, flush=True)
        await node.finished()


if __name__ == "__main__":
    distributed.utils._get_ip = lambda *_, **__: "127.0.0.1"  # or it looks up a route to a public address
    asyncio.run(serve(*sys.argv[1:]))
