"""1,540 questions, 64 in flight and 200 ms a call, against a bare client's time.

Each option names the python of another environment, which is measured in turn with this one.
"""

import argparse
import asyncio
import time
from statistics import median, median_low
from tempfile import TemporaryDirectory

import aiohttp
from common import HERE, LOCOMO, measure, model_server, pytest_command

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


def show(name, costs, floor):
    cost, span = median_low(costs), f"{min(costs).seconds:.1f} to {max(costs).seconds:.1f} s"
    print(f"{name:20} {cost} {cost.seconds / floor:5.2f} x floor ({span})")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--beside", metavar="PYTHON", help="With another release of this plugin.")
parser.add_argument("--inspect", metavar="PYTHON", help="With inspect-ai, openai, bm25s[stem].")
parser.add_argument("--repeats", type=int, default=5)
arguments = parser.parse_args()

commands = {"one process": pytest_command(*FLAGS), "-n 8": pytest_command(*FLAGS, "-n8")}
if arguments.beside:
    commands |= {f"beside, {name}": [arguments.beside, *own[1:]] for name, own in commands.items()}
with model_server() as server:
    floor = median(asyncio.run(bare_client(server["OPENAI_BASE_URL"])) for _ in range(3))
    print(f"{'floor':20} {floor:6.1f} s")
    # In rounds, so that a machine whose speed drifts is as slow for one as for another.
    rounds = [[fresh(c, server) for c in commands.values()] for _ in range(arguments.repeats)]
    for name, costs in zip(commands, zip(*rounds, strict=True), strict=True):
        show(name, costs, floor)
    if arguments.inspect:
        command = [arguments.inspect, HERE / "inspect_task.py", LOCOMO]
        show("inspect-ai", [fresh(command, server)], floor)
