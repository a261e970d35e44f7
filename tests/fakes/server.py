import json
import re
import sys
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

KEY = "sk-loopback-0123456789"
DROP = object()


@dataclass
class Call:
    method: str
    path: str
    query: dict
    headers: object
    body: object


@dataclass
class Reply(Exception):
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


def route(method, pattern):
    def mark(function):
        function.route = (method, re.compile(pattern))
        return function

    return mark


def require(condition, status=400, message="bad request"):
    if not condition:
        raise Reply(status, {"error": message, "detail": message, "message": message})


def new_id():
    return str(uuid.uuid4())


def words(text):
    return {word for word in re.findall(r"\w+", text.lower()) if len(word) > 3}


def best(items, query, text, limit):
    return sorted(items, key=lambda item: -len(words(text(item)) & words(query)))[:limit]


class Server:
    """``fault`` sees each call first, and may return a Reply or DROP in the route's place."""

    def __init__(self):
        self.calls = []
        self.fault = lambda call: None
        self.lock = threading.RLock()
        self.in_flight = self.peak = 0
        self._routes = [
            getattr(self, n) for n in dir(type(self)) if hasattr(getattr(self, n), "route")
        ]
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.fake = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def authorise(self, call):
        require(call.headers["Authorization"] == f"Bearer {KEY}", 401, "bad key")

    def respond(self, call):
        with self.lock:
            self.calls.append(call)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            return self.fault(call) or self._dispatch(call)
        except Reply as reply:
            return reply
        finally:
            with self.lock:
                self.in_flight -= 1

    def _dispatch(self, call):
        self.authorise(call)
        for handler in self._routes:
            method, pattern = handler.route
            if method == call.method and (match := pattern.fullmatch(call.path)):
                with self.lock:
                    return Reply(200, handler(call, *match.groups()))
        return Reply(404, {"error": "no such route"})


class _Http(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        data, url = self.rfile.read(length), urlsplit(self.path)
        if len(data) < length:  # The client was killed.
            self.close_connection = True
            return
        call = Call(
            self.command,
            url.path,
            dict(parse_qsl(url.query)),
            self.headers,
            json.loads(data or "{}"),
        )
        reply = self.server.fake.respond(call)
        if reply is DROP:
            self.close_connection = True
            return
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_DELETE = do_POST

    def log_message(self, *_):
        pass
