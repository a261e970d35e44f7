"""The backend mcp beside a bare SDK client that makes the same calls to the same server.

``mcp_speed.py SERVER [CONVERSATIONS]`` takes a shipped mapping's name or a TOML file. It times the
whole pytest process, and the backend called without pytest, against the bare client's process.
"""

import asyncio
import json
import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing, nullcontext
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp
from types import SimpleNamespace

from common import LOCOMO, measure, pytest_command

AT_ONCE = 4


def drive(server, dataset, folder):
    """Ingest and search as a run does, and return the backend."""
    from locomo_backends._mcp import Mcp
    from pytest_locomo._benchmarks.registry import load_dataset

    def play(conversation):
        backend.ingest(conversation.id, conversation)
        asked = [q.text for q in data.questions.values() if q.conversation == conversation.id]
        list(searches.map(lambda text: backend.search(conversation.id, text, 10), asked))

    data, backend = load_dataset(dataset, []), Mcp(server)
    backend.workspace = SimpleNamespace(directory=Path(folder), _untimed=nullcontext)
    with closing(backend), ThreadPoolExecutor(AT_ONCE) as searches:
        backend.start()
        with ThreadPoolExecutor(AT_ONCE) as ingestions:
            list(ingestions.map(play, data.conversations.values()))
    return backend


def record(server, dataset, folder):
    """Each conversation's calls, and how to start its server in an empty home."""
    from locomo_backends._mcp import Mcp, home
    from locomo_backends._mcp.mapping import fill

    calls, run = defaultdict(lambda: {"writes": [], "searches": []}), Mcp._run

    def noting(self, running, step, namespace, **values):
        arguments = fill(step.args, values | {"ns": namespace, "dir": "@HOME@"})
        calls[namespace]["searches" if "query" in values else "writes"] += [(step.tool, arguments)]
        return run(self, running, step, namespace, **values)

    Mcp._run = noting
    mapping, place = drive(server, dataset, folder)._mapping, Path("/@HOME@")
    launch = {"command": home.command(mapping, place), "env": home.environment(mapping, place)}
    plan = launch | {"shared": mapping.shared, "one": mapping.names_user_in_calls}
    return json.dumps([plan, list(calls.values())]).replace("/@HOME@", "@HOME@")


async def bare(plan_file):
    from mcp import Client, StdioServerParameters

    def connect():
        home = mkdtemp(dir=Path.cwd())
        for shared in plan["shared"]:
            (link := Path(shared.replace("~", home))).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(Path(shared).expanduser())
        launch = json.loads(json.dumps(plan).replace("@HOME@", home))
        program, *arguments = launch["command"]
        server = StdioServerParameters(command=program, args=arguments, env=launch["env"], cwd=home)
        return Client(server, validate_tool_results=False), home

    async def play(calls):
        async def call(tool, arguments):
            async with room:
                arguments = json.loads(json.dumps(arguments).replace("@HOME@", home))
                assert not (await client.call_tool(tool, arguments)).is_error

        client, home = shared or connect()
        async with nullcontext() if shared else client:
            for each in calls["writes"]:
                await call(*each)
            await asyncio.gather(*(call(*each) for each in calls["searches"]))

    plan, conversations = json.loads(Path(plan_file).read_text())
    room, shared = asyncio.Semaphore(AT_ONCE), connect() if plan["one"] else None
    async with AsyncExitStack() as stack:
        if shared:
            await stack.enter_async_context(shared[0])
        await asyncio.gather(*map(play, conversations))


def compare(server, conversations="2"):
    server = str(Path(server).resolve()) if Path(server).is_file() else server
    with TemporaryDirectory() as scratch:
        dataset, plan = Path(scratch, "slice.json"), Path(scratch, "plan.json")
        dataset.write_text(json.dumps(json.loads(LOCOMO.read_bytes())[: int(conversations)]))
        plan.write_text(record(server, str(dataset), mkdtemp(dir=scratch)))
        flags = ("--locomo-offline", f"--locomo-option=server={server}")
        commands = {
            "bare client": [sys.executable, __file__, "--bare", plan],
            "the backend": [sys.executable, __file__, "--backend", server, dataset],
            "a whole run": pytest_command(*flags, backend="mcp", dataset=dataset),
        }
        rounds = [
            {name: measure(each, mkdtemp(dir=scratch)).seconds for name, each in commands.items()}
            for _ in range(int(os.environ.get("ROUNDS", 3)))
        ]
    for name in commands:
        ratio = median(times[name] / times["bare client"] for times in rounds)
        print(f"{name:12}{median(times[name] for times in rounds):7.1f} s {ratio:5.2f} times")


if sys.argv[1] == "--bare":
    asyncio.run(bare(sys.argv[2]))
elif sys.argv[1] == "--backend":
    drive(*sys.argv[2:], Path.cwd())
else:
    compare(*sys.argv[1:])
