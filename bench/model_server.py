"""A loopback model server that plays a script, answers at once, and notes when."""

import json
import socket
import ssl
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .wires import WIRES, Json, Reply, Text

BYTES_PER_TOKEN = 4
# What each request is said to hold, so that no agent shortens its conversation.
FIXED_TOKENS = 140


@dataclass
class Turn:
    """One request that drives the task. Times are from time.monotonic()."""

    size: int
    # The whole body has been read.
    arrived: float
    # The whole reply is about to be handed to the socket.
    answered: float = 0.0


class ModelServer(ThreadingHTTPServer):
    """`observe` runs while the agent waits, so its time is never counted as the agent's."""

    request_queue_size = 1024

    def __init__(
        self,
        script: Sequence[Reply],
        observe: Callable[[int, Json], None],
        tls: ssl.SSLContext | None,
    ) -> None:
        # Always the same port, so that nothing in an agent's warm HOME is out of date.
        super().__init__(("127.0.0.1", 8080), Handler)
        # Connections inherit this, so it holds during a TLS handshake too.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.script, self.observe = script, observe
        self.turns: list[Turn] = []
        # The sizes of the requests with no tools.
        self.side_bytes: list[int] = []
        self.counts_tokens = False

    def step_of(self, request: Json) -> int:
        return len(self.turns)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLEOFError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: ModelServer

    def do_POST(self) -> None:
        body = self.read_body()
        turn = Turn(len(body), time.monotonic())
        answer = self.answer(body, turn)
        # After the write, the agent may run first and be undercounted.
        turn.answered = time.monotonic()
        self.wfile.write(answer)

    do_GET = do_HEAD = do_POST

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, body: bytes, turn: Turn) -> bytes:
        wire = WIRES.get(self.path.partition("?")[0])
        if wire is None or self.command != "POST":
            return b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"
        request = json.loads(body)
        # A request with no tools asks for a title or the like, and takes nothing from the script.
        step: int | None = None
        reply: Reply = Text("ok")
        if request.get("tools"):
            step, script = self.server.step_of(request), self.server.script
            reply = script[min(step, len(script) - 1)]
            self.server.turns.append(turn)
            self.server.observe(step, request)
        else:
            self.server.side_bytes.append(len(body))
        counted = len(body) // BYTES_PER_TOKEN if self.server.counts_tokens else 0
        events = wire(reply, step, request["model"], max(counted, FIXED_TOKENS))
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        return head + b"%x\r\n%b\r\n0\r\n\r\n" % (len(stream), stream)

    def log_message(self, format: str, *args: Any) -> None:
        pass
