"""Starting a server on loopback, and a minimal HTTP client whose own cost does not distort the measurement."""

import json
import os
import queue
import re
import selectors
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tachygraph.errors import TachygraphError

_TIMEOUT_SECONDS = 600


class Server(NamedTuple):
    process: subprocess.Popen[str]
    port: int
    log: list[str]
    """The lines that the server has logged so far. The list is complete once `running` has exited."""


class HttpResponse(NamedTuple):
    status: int
    head: bytes
    body: bytes
    seconds: float


@contextmanager
def running(*arguments: str | Path, environment: Mapping[str, str] | None = None) -> Iterator[Server]:
    """Start `tachygraph serve` with these arguments on a free port, and yield it once it listens."""
    command = [sys.executable, "-m", "tachygraph", "serve", *map(str, arguments), "--port", "0"]
    variables = {name: value for name, value in os.environ.items() if name != "TACHYGRAPH_API_KEY"}
    variables |= environment or {}
    log: list[str] = []
    ports: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=variables
    ) as process:

        def follow() -> None:
            for line in process.stdout or ():
                log.append(line)
                if found := re.search(r"listening on http://\S+:(\d+)", line):
                    ports.put(int(found[1]))
            ports.put(None)

        reader = threading.Thread(target=follow)
        reader.start()
        try:
            if (port := ports.get(timeout=_TIMEOUT_SECONDS)) is None:
                raise TachygraphError(f"the server did not start: {''.join(log).strip()}")
            yield Server(process, port, log)
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
            reader.join()


def request(path: str, content: Any) -> bytes:
    """Encode a POST request to `path` with `content` as its JSON body."""
    body = json.dumps(content, ensure_ascii=False).encode()
    head = f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


class Client:
    """One keep-alive connection to the server."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), _TIMEOUT_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._received, self._began = bytearray(), 0.0

    def send(self, message: bytes) -> None:
        self._received, self._began = bytearray(), time.perf_counter()
        self.socket.sendall(message)

    def receive(self) -> HttpResponse | None:
        """Read from the socket once. Return the response if it is now complete, and otherwise None."""
        if not (data := self.socket.recv(1 << 18)):
            raise TachygraphError("the server closed the connection without an answer")
        self._received += data
        end = self._received.find(b"\r\n\r\n")
        head = bytes(self._received[: max(0, end)])
        length = re.search(rb"content-length: (\d+)", head)
        if not length or len(self._received) < end + 4 + int(length[1]):
            return None
        return HttpResponse(int(head[9:12]), head, bytes(self._received[end + 4 :]), time.perf_counter() - self._began)

    def answer(self) -> HttpResponse:
        while (answer := self.receive()) is None:
            pass
        return answer

    def ask(self, message: bytes) -> HttpResponse:
        self.send(message)
        return self.answer()

    def close(self) -> None:
        self.socket.close()


def crowd(port: int, messages: Sequence[bytes], clients: int) -> tuple[list[HttpResponse], float]:
    """Send the messages from `clients` concurrent connections, each of which waits for a response before its next.

    Return the responses in the order of the messages, and the elapsed seconds.
    """
    answers: dict[int, HttpResponse] = {}
    sending: dict[Client, int] = {}
    unsent = iter(range(len(messages)))

    def send_next(client: Client) -> None:
        if (index := next(unsent, None)) is not None:
            sending[client] = index
            client.send(messages[index])
        else:
            selector.unregister(client.socket)

    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        connected = []
        for _ in range(clients):
            connected.append(client := Client(port))
            stack.callback(client.close)
            selector.register(client.socket, selectors.EVENT_READ, client)
        began = time.perf_counter()
        for client in connected:
            send_next(client)
        while len(answers) < len(messages):
            if not (ready := selector.select(_TIMEOUT_SECONDS)):
                raise TachygraphError(f"the server gave no answer for {_TIMEOUT_SECONDS} seconds")
            for key, _ in ready:
                if answer := key.data.receive():
                    answers[sending[key.data]] = answer
                    send_next(key.data)
        return [answers[index] for index in range(len(messages))], time.perf_counter() - began
