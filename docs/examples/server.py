"""A memory system behind the http backend's contract. Usage: python server.py PORT"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

stores = {}


def words(text):
    return set(re.findall(r"\w+", text.lower()))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        abilities = {"persistent": True, "incremental": True, "concurrency": 4}
        self.reply({"name": "example", "version": "1", **abilities})

    def do_PUT(self):
        stores[self.namespace()] = []
        self.add_sessions()

    def do_POST(self):
        if self.path.endswith("/sessions"):
            self.add_sessions()
        else:
            self.search()

    def add_sessions(self):
        stores.setdefault(self.namespace(), []).extend(
            {
                "text": f"{turn['speaker']}: {turn['text']} {turn['caption'] or ''}",
                "time": session["time"],
                "sources": [turn["id"]],
            }
            for session in self.body()["sessions"]
            for turn in session["turns"]
        )
        self.reply({})

    def search(self):
        request = self.body()
        if self.namespace() not in stores:  # Lost memories must be an error, not a low score.
            self.send_error(404)
            return
        asked, memories = words(request["query"]), stores[self.namespace()]
        ranked = sorted(memories, key=lambda memory: -len(asked & words(memory["text"])))
        self.reply({"memories": ranked[: request["limit"]]})

    def do_DELETE(self):
        stores.pop(self.namespace(), None)
        self.reply({})

    def namespace(self):
        return self.path.split("/")[2]

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def reply(self, document):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
