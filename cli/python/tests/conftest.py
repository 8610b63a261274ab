"""The tests run the program that A2A_LEDGER_BIN names, and its bundled agent."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import a2a_ledger


@pytest.fixture(scope="session")
def flights() -> Iterator[str]:
    command = [os.environ["A2A_LEDGER_BIN"], "demo", "--json", "--agent", "flights", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
        try:
            assert agent.stdout
            yield json.loads(agent.stdout.readline())["url"]
        finally:
            agent.kill()


@pytest.fixture(scope="session")
def ledger(flights: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[a2a_ledger.LocalLedger]:
    with a2a_ledger.local(tmp_path_factory.mktemp("ledger"), agents={"flights": flights}) as ledger:
        yield ledger


class Stranger(ThreadingHTTPServer):
    """A server that is no ledger. It keeps each request's headers, and answers 502 unless it is told otherwise."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen: list[Message] = []
        self.redirect: str | None = None
        self.hangs_up = False

    def ledger_headers(self) -> list[list[str]]:
        return [sorted(name for name in headers if "ledger" in name.lower()) for headers in self.seen]


class Handler(BaseHTTPRequestHandler):
    server: Stranger

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.headers)
        if self.server.hangs_up:
            return
        self.send_response(307 if self.server.redirect else 502)
        self.send_header("Location", self.server.redirect or "")
        self.end_headers()


def serve_stranger() -> Iterator[Stranger]:
    with Stranger() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


stranger = pytest.fixture(serve_stranger, name="stranger")
proxy = pytest.fixture(serve_stranger, name="proxy")
