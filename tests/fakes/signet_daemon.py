"""Signet 0.58.1's daemon as a program: ``signet_daemon.py LOG [stubborn|stranger]``.

It notes its start in LOG, and refuses settings on which the real one reaches outside its folder.
"""

import json
import os
import signal
import sys
from pathlib import Path
from urllib.request import Request, urlopen

sys.path.insert(0, str(Path(__file__).parents[1]))

from fakes import server
from fakes.signet import Signet

FOLDER = Path(os.environ["SIGNET_PATH"])
DATABASE = FOLDER / "memories.jsonl"
SWITCHED_OFF = ("git", "pipelineV2", "synthesis", "predictor", "procedural", "modelRegistry")


class Daemon(Signet):
    def __init__(self):
        super().__init__()
        self.isolates = False
        self.config = (FOLDER / "agent.yaml").read_text()
        rows = DATABASE.read_text().splitlines() if DATABASE.exists() else ()
        self.memories = {memory["id"]: memory for memory in map(json.loads, rows)}

    def require_safe_settings(self):
        for name in SWITCHED_OFF:
            assert f"{name}: enabled: false" in " ".join(self.config.split()), name
        assert self.setting("configVersion") == "2"
        assert self.setting("provider") in ("openai", "none")
        assert not [*Path(os.environ["HOME"]).iterdir(), *Path(os.environ["PATH"]).iterdir()]
        assert os.environ["SIGNET_TELEMETRY_OPTOUT"] == "1"

    def embed(self, text):
        if self.setting("provider") == "none":
            return False
        body = json.dumps({"model": self.setting("model"), "input": text}).encode()
        headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
        with urlopen(Request(f"{self.setting('base_url')}/embeddings", body, headers)) as reply:
            self.has_vector_index = len(json.load(reply)["data"][0]["embedding"]) == 768
        return True

    @server.route("GET", "/health")
    def health(self, call):
        folder = "/somewhere/else" if "stranger" in sys.argv else str(FOLDER)
        return {"status": "healthy", "version": "0.58.1", "agentsDir": folder}

    @server.route("POST", "/api/memory/remember")
    def remember(self, call):
        stored = super().remember(call)
        with DATABASE.open("a") as database:
            for key in stored.get("ids") or [stored["id"]]:
                print(json.dumps(self.memories[key]), file=database)
        return stored


if __name__ == "__main__":
    if "stubborn" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with Path(sys.argv[1]).open("a") as log:
        ids = {"pid": os.getpid(), "supervisor": os.getppid()}
        print(json.dumps(ids | {"environment": dict(os.environ)}), file=log)
    daemon = Daemon()
    daemon.require_safe_settings()
    address = (os.environ["SIGNET_HOST"], int(os.environ["SIGNET_PORT"]))
    assert address[0] == "127.0.0.1"
    listener = server._Http(address, server._Handler)
    listener.fake = daemon
    listener.serve_forever()
