"""1,540 questions, 64 in flight and 200 ms a call, against a bare client's time.

Usage: python speed.py [the python of an environment with inspect-ai, openai, bm25s and PyStemmer]
"""

import asyncio
import sys
import time
from statistics import median, median_low
from tempfile import TemporaryDirectory

import aiohttp
from common import HERE, LOCOMO, measure, model_server, pytest_command

REPEATS = 5
FLAGS = ("-m", "not adversarial", "--locomo-concurrency=64")


async def bare_client(url):
    """Only the calls are timed: no start-up, no SDK, nothing kept."""
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "word " * 500}]}
    calls = iter(range(2 * 1540))

    async def work():
        for _ in calls:
            async with session.post(f"{url}/chat/completions", json=body) as response:
                await response.read()

    async with aiohttp.ClientSession() as session:
        started = time.perf_counter()
        await asyncio.gather(*(work() for _ in range(64)))
        return time.perf_counter() - started


def fresh(command, environment):
    with TemporaryDirectory() as folder:
        return measure(command, folder, **environment)


commands = {"one process": pytest_command(*FLAGS), "-n 8": pytest_command(*FLAGS, "-n8")}
if sys.argv[1:]:
    commands["inspect-ai"] = [sys.argv[1], HERE / "inspect_task.py", LOCOMO]
with model_server() as server:
    floor = median(asyncio.run(bare_client(server["OPENAI_BASE_URL"])) for _ in range(3))
    print(f"{'floor':12} {floor:6.1f} s")
    for name, command in commands.items():
        costs = sorted(fresh(command, server) for _ in range(1 if "inspect" in name else REPEATS))
        cost, span = median_low(costs), f"{costs[0].seconds:.1f} to {costs[-1].seconds:.1f} s"
        print(f"{name:12} {cost} {cost.seconds / floor:5.2f} x floor ({span})")
