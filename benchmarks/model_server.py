"""A loopback model that takes 200 ms a call. The same prompt always gets the same reply."""

import argparse
import asyncio
import json
import random
import socket
import time
import zlib

from aiohttp import web

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--errors", type=float, default=0, help="The share of calls that fail.")
parser.add_argument("--busy", type=float, default=0, help="The share that get a bare 429.")
parser.add_argument("--outage", type=float, default=0, help="Seconds down, from call 1,000.")
settings = parser.parse_args()
dice = random.Random(0)
calls, down_until = 0, 0.0


async def complete(request):
    global calls, down_until
    prompt = (await request.json())["messages"][-1]["content"]
    calls += 1
    if calls == 1000:
        down_until = time.monotonic() + settings.outage
    if time.monotonic() < down_until:
        return web.Response(status=503)
    if settings.busy and dice.random() < settings.busy:
        return web.Response(status=429)
    if dice.random() < settings.errors:
        status = dice.choice([429, 500, 502, None])
        if status is None:
            request.transport.close()
        return web.Response(status=status or 500, headers={"retry-after-ms": "100"})
    await asyncio.sleep(0.2)
    number = zlib.crc32(prompt.encode())
    verdict = {"reason": "They name the same thing.", "label": "CORRECT" if number % 4 else "WRONG"}
    text = json.dumps(verdict) if "<gold_answer>" in prompt else f"On {number % 28 + 1} May, 2023."
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": text},
    }
    usage = {
        "prompt_tokens": len(prompt) // 4,
        "completion_tokens": 9,
        "total_tokens": len(prompt) // 4 + 9,
    }
    return web.json_response(
        {"id": "1", "model": "gpt-4o-mini", "choices": [choice], "usage": usage}
    )


application = web.Application()
application.router.add_post("/v1/chat/completions", complete)
listener = socket.create_server(("127.0.0.1", 0), backlog=512)
print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
web.run_app(application, sock=listener, print=None, access_log=None)
