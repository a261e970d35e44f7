"""An HTTP and SOCKS5 proxy that reaches only loopback, and keeps what clients tell it."""

import re
import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Proxy(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.openings = []
        """The first bytes of each connection, which are meant for the proxy itself."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Tunnel(BaseRequestHandler):
    def handle(self):
        client = self.request
        opening = client.recv(65536)
        self.server.openings.append(opening)
        if opening.startswith(b"\x05"):
            client.sendall(b"\x05\x00")
            port, agreed = int.from_bytes(client.recv(512)[-2:]), b"\x05\x00\x00\x01" + bytes(6)
        elif target := re.match(rb"CONNECT 127.0.0.1:(\d+)", opening):
            port, agreed = int(target[1]), b"HTTP/1.1 200 OK\r\n\r\n"
        else:
            return
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
            client.sendall(agreed)
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := (end := select.select(other, [], [])[0][0]).recv(65536):
                other[end].sendall(data)
