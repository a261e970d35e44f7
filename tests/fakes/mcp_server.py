"""A small memory server on the real MCP SDK: ``mcp_server.py [QUIRK...]``.

Like real ones, it stores under its home folder, refuses a second process there, and reports some
errors as successes. It notes its start in the file that STARTS names, with ".log" added.
"""

import asyncio
import json
import os
import re
import signal
import socket
import sys
import time
from pathlib import Path

import uvicorn
from filelock import FileLock
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

QUIRKS = sys.argv[1:]
STORE = Path(os.environ.get("STORE") or Path.home(), "notes.jsonl")
NOTES = [json.loads(line) for line in STORE.read_text().splitlines()] if STORE.exists() else []
server = MCPServer("notes", version="1.2", instructions="Save short notes.", log_level="ERROR")


def words(text):
    return set(re.findall(r"\w+", text.lower()))


@server.tool()
async def remember(text: str, user: str = "") -> str:
    with Path("server.log").open("a") as log:
        print("remember", file=log)
    if "disk full" in text:
        return "Error: no space left"
    if "known already" in text:
        return json.dumps({"success": False, "reason": "duplicate"})
    new = [{"user": user, "text": line} for line in text.split("\n")]
    if "late" in QUIRKS:
        asyncio.get_running_loop().call_later(0.3, NOTES.extend, new)
    else:
        NOTES.extend(new)
    with STORE.open("a") as file:
        file.writelines(json.dumps(note) + "\n" for note in new)
    return "Saved."


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def recall(query: str, limit: int = 10, user: str = "") -> dict[str, list[dict[str, str]]]:
    if query in ("die", "hang"):
        print(f"about to {query}, with {os.environ.get('API_KEY')}", file=sys.stderr, flush=True)
        os._exit(3) if query == "die" else time.sleep(600)
    asked = words(query)
    own = [note for note in NOTES if note["user"] == user or "leaky" in QUIRKS]
    return {"notes": sorted(own, key=lambda note: -len(asked & words(note["text"])))[:limit]}


@server.tool()
async def erase(user: str) -> str:
    NOTES[:] = [note for note in NOTES if note["user"] != user]
    STORE.write_text("".join(json.dumps(note) + "\n" for note in NOTES))
    return "Erased."


@server.tool()
async def erase_everyone() -> str:
    NOTES.clear()
    return "Erased."


if starts := os.environ.get("STARTS"):
    Path("settings.json").write_text("{}")
    with Path(f"{starts}.log").open("a") as log:
        print(json.dumps({"pid": os.getpid(), "environment": dict(os.environ)}), file=log)
if "http" in QUIRKS:
    listening = socket.create_server(("127.0.0.1", 0))
    print(listening.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listening])
else:
    with FileLock(STORE.with_suffix(".lock"), timeout=0):
        if "stubborn" in QUIRKS:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        server.run()
        if "stubborn" in QUIRKS:
            time.sleep(600)
