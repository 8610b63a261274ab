"""The conversation and the load loop shared by the Python peers (see workload.mjs for Node).

A conversation is four turns: open and answer a task with agent 0, then with agent 1.
A peer gets its job as JSON in argv[1], reports JSON lines, and exits when stdin closes.
"""

import asyncio
import json
import statistics
import sys
import time
import uuid
from collections.abc import Awaitable, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

Json = dict[str, Any]

TURNS = 4
JOB = json.loads(sys.argv[1])
HEADERS = {"content-type": "application/json", "a2a-version": "1.0"}
TASK_IS_TERMINAL = -32004


def _turn(conversation: str, n: int, task_id: str | None) -> Generator[tuple[str, Json], Any, Json]:
    """Yields JSON-RPC (method, params), receives responses, returns the resulting task."""
    context_id = f"{conversation}-agent{n // 2}"
    answering = n % 2 == 1
    if JOB.get("query_first") and not answering:  # hand-written guard against a resend
        found = yield "ListTasks", {"contextId": context_id, "historyLength": 0}
        if found["result"]["tasks"]:
            return found["result"]["tasks"][0]
    message: Json = {
        "messageId": f"{conversation}-{n}",
        "contextId": context_id,
        "role": "ROLE_USER",
        "parts": [{"text": f"Conversation {conversation}, turn {n}: please go ahead."}],
    }
    if answering:
        message["taskId"] = task_id
    response = yield "SendMessage", {"message": message, "configuration": {"historyLength": 0}}
    if response.get("error", {}).get("code") == TASK_IS_TERMINAL:  # it had arrived before a crash
        return (yield "GetTask", {"id": task_id, "historyLength": 0})["result"]
    return response["result"]["task"]


def _encode(method: str, params: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


_pool: Any = None


def open_pool() -> None:
    """For blocking peers."""
    global _pool
    import urllib3

    _pool = urllib3.HTTPConnectionPool("127.0.0.1", JOB["agent_port"], maxsize=256, retries=False)


def open_session() -> AbstractAsyncContextManager[object]:
    """For asyncio peers; use with `async with`."""
    global _pool
    import aiohttp

    _pool = aiohttp.ClientSession(f"http://127.0.0.1:{JOB['agent_port']}", connector=aiohttp.TCPConnector(limit=0))
    return _pool


def send(conversation: str, n: int, task_id: str | None) -> Json:
    calls, response = _turn(conversation, n, task_id), None
    try:
        while True:
            body = _encode(*calls.send(response))
            response = json.loads(_pool.urlopen("POST", "/", body=body, headers=HEADERS).data)
    except StopIteration as done:
        return done.value


def send_parts(parts: list[Json], context_id: str | None) -> Json:
    """One turn of a long conversation: a new task, in the context of the one before."""
    message = {"messageId": str(uuid.uuid4()), "contextId": context_id, "role": "ROLE_USER", "parts": parts}
    body = _encode("SendMessage", {"message": message, "configuration": {"historyLength": 0}})
    return json.loads(_pool.urlopen("POST", "/", body=body, headers=HEADERS).data)["result"]["task"]


def serve(take_turn: Callable[[list[Json]], Json]) -> None:
    """Takes a turn for each list of parts that is posted, until it is terminated."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            body = json.dumps(take_turn(json.loads(self.rfile.read(int(self.headers["content-length"]))))).encode()
            self.send_response_only(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = HTTPServer(("127.0.0.1", JOB["ports"]["app"]), Handler)
    _say(event="begin")
    server.serve_forever()


async def send_async(conversation: str, n: int, task_id: str | None) -> Json:
    calls, response = _turn(conversation, n, task_id), None
    try:
        while True:
            async with _pool.post("/", data=_encode(*calls.send(response)), headers=HEADERS) as reply:
                response = json.loads(await reply.read())
    except StopIteration as done:
        return done.value


def _say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _ids(phase: str, lane: int, start: float) -> Iterator[str]:
    """A lane's conversation ids: one fixed id in a crash test, else new ones until time is up."""
    if JOB["mode"] == "crash":
        yield f"crash-{lane}"
        return
    n = 0
    while time.perf_counter() - start < JOB[phase]:
        yield f"{phase[0]}-{lane}-{n}"
        n += 1


def _phases() -> Iterator[tuple[str, float, list[float]]]:
    """Yields (phase, start time, list to fill with conversation times), then reports."""
    if JOB["mode"] != "crash":
        yield "warmup", time.perf_counter(), []
    _say(event="begin")
    start = time.perf_counter()
    times: list[float] = []
    yield "seconds", start, times
    _say(
        event="end",
        turns=len(times) * TURNS,
        seconds=time.perf_counter() - start,
        p50_turn_ms=statistics.median(times or [0]) * 1000 / TURNS,
    )


def drive(converse: Callable[[str], None]) -> None:
    def lane(phase: str, i: int, start: float, times: list[float]) -> None:
        for conversation in _ids(phase, i, start):
            began = time.perf_counter()
            converse(conversation)
            times.append(time.perf_counter() - began)

    with ThreadPoolExecutor(JOB["concurrency"]) as threads:
        for phase, start, times in _phases():
            for future in [threads.submit(lane, phase, i, start, times) for i in range(JOB["concurrency"])]:
                future.result()
    sys.stdin.read()


async def drive_async(converse: Callable[[str], Awaitable[None]]) -> None:
    async def lane(phase: str, i: int, start: float, times: list[float]) -> None:
        for conversation in _ids(phase, i, start):
            began = time.perf_counter()
            await converse(conversation)
            times.append(time.perf_counter() - began)

    for phase, start, times in _phases():
        await asyncio.gather(*(lane(phase, i, start, times) for i in range(JOB["concurrency"])))
    await asyncio.to_thread(sys.stdin.read)
