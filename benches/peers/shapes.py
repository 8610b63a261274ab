"""Measures long conversations, a file and a token stream, and prints Markdown tables. Use run.sh --shapes.

Each peer runs as a service, and is given one turn at a time over HTTP. Processor time is that of all its processes.
"""

import base64
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection

from rig import ENV, Json, Rig, arguments, read_line
from tables import NAMES, print_table

# Longer than a2a-ledger's actors stay, so that each measured turn finds its conversation idle.
PAUSE = 0.15
SAMPLES = 7
ECHOED_BYTES = 1000


class Service:
    """A peer that holds one conversation."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.turns = rig, 0
        self.port = rig.ports["server" if rig.server_kind else "app"]
        rig.start_server()
        self.start()

    def start(self) -> None:
        self.rig.start_app(mode="serve")
        read_line(self.rig.app)
        self.http = HTTPConnection("127.0.0.1", self.port, timeout=120)

    def post(self, path: str, body: object) -> Json:
        headers = {"content-type": "application/json", "authorization": f"Bearer {ENV['A2A_LEDGER_TOKEN']}"}
        self.http.request("POST", path, json.dumps(body).encode(), headers)
        response = self.http.getresponse()
        result = json.load(response)
        assert response.status == 200, result
        return result

    def send(self, parts: list[Json]) -> None:
        assert self.post("/Long/long/turn", parts)["status"]["state"] == "TASK_STATE_COMPLETED"

    def turn(self, part: Json | None = None) -> None:
        self.turns += 1
        self.send([part or {"text": f"Turn {self.turns}: please go ahead."}])

    def cost_ms(self, step: Callable[[], None]) -> float:
        """What a step costs, with whatever follows it in the pause."""
        before = self.rig.usage()
        step()
        time.sleep(PAUSE)
        return (self.rig.usage() - before) * 1000

    def median_ms(self, step: Callable[[], None]) -> float:
        time.sleep(PAUSE)
        return statistics.median(self.cost_ms(step) for _ in range(SAMPLES))


class Ledger(Service):
    """`a2a-ledger serve`, through its JSON API."""

    def start(self) -> None:
        rig = self.rig
        agent = f'[agents.a]\nurl = "http://127.0.0.1:{rig.agent_port}"\n'
        (rig.dir / "a2a-ledger.toml").write_text(f"[limits]\nturns = 1000000\nturns_per_task = 1000000\n{agent}")
        binary = rig.args.driver.with_name("a2a-ledger")
        rig.app = rig.spawn([binary, "--ledger", rig.data / "ledger", "serve", "--listen", f"127.0.0.1:{self.port}"])
        while rig.app.poll() is None:
            self.http = HTTPConnection("127.0.0.1", self.port, timeout=120)
            try:
                self.call("open", conversation="another")
                return
            except ConnectionError:
                time.sleep(0.02)
        raise RuntimeError("serve ended early")

    def call(self, route: str, **fields: object) -> Json:
        return self.post(f"/api/v1/{route}", {"conversation": "long", **fields})

    def send(self, parts: list[Json]) -> None:
        turn = self.call("send", agent="a", parts=parts)
        assert turn["state"] in ("completed", "input_required") and not turn["escalation"], turn


@contextmanager
def running(peer: str, shape: str) -> Iterator[Service]:
    with Rig(ARGS, peer, shape=shape) as rig:
        yield Ledger(rig) if peer == "a2a-ledger" else Service(rig)


def late_turns(service: Service, on_the_way: Callable[[], object] = lambda: None) -> list[float]:
    costs = []
    for size in ARGS.turns:
        while service.turns < size:
            on_the_way()
            service.turn()
        costs.append(service.median_ms(service.turn))
    return costs


def long_conversations() -> Iterator[tuple[str, list[float]]]:
    for peer in ARGS.peers:
        with running(peer, "plain") as service:
            yield f"{NAMES[peer]}, a new task each turn", late_turns(service)
    with Rig(ARGS, "a2a-ledger", shape="task") as rig:
        yield "a2a-ledger, questions and answers in one task", late_turns(Ledger(rig))

    with Rig(ARGS, "a2a-ledger", shape="plain") as rig:
        ledger = Ledger(rig)
        for conversation in ("long", "another"):
            ledger.call("open", conversation=conversation, subjects=["ana@example.org"])
            for number in range(5):
                value = os.urandom(6).hex()
                ledger.call("fact", conversation=conversation, name=f"secret{number}", value=value, sensitive=True)
        yield "a2a-ledger, guarding ten sensitive facts, five of another conversation", late_turns(ledger)

    with Rig(ARGS, "a2a-ledger", shape="plain") as rig:
        ledger = Ledger(rig)
        costs = late_turns(ledger, lambda: ledger.call("fact", name=f"fact{ledger.turns}", value="a", share=["a"]))
        yield "a2a-ledger, with as many shared facts as turns", costs

    with Rig(ARGS, "a2a-ledger", shape="plain") as rig:
        ledger, costs = Ledger(rig), []
        for size in ARGS.turns:
            while ledger.turns < size:
                ledger.turn()
            rig.stop()
            ledger.start()
            costs.append(ledger.cost_ms(ledger.turn))
        yield "a2a-ledger, the first turn after a restart", costs


def long() -> None:
    def row(name: str, costs: list[float]) -> list[str]:
        return [name, *(f"{cost:.2f}" for cost in costs), f"{costs[-1] / costs[-2]:.2f}"]

    head = ["Processor ms for a turn after a pause", *(f"Turn {size:,}" for size in ARGS.turns), "Last step's ratio"]
    print_table(head, (row(name, costs) for name, costs in long_conversations()))


def disk_after(peer: str, shape: str, work: Callable[[Service], list[str]]) -> tuple[int, list[str]]:
    """The bytes on disk that `work` adds to those of a peer that took one turn, and the figures that it gives."""
    with running(peer, shape) as service:
        service.turn()
        _, empty = service.rig.stop()
    with running(peer, shape) as service:
        service.turn()
        figures = work(service)
        return service.rig.stop()[1] - empty, figures


def file() -> None:
    def work(service: Service) -> list[str]:
        part = {"raw": base64.b64encode(os.urandom(ARGS.file_mb * 1_000_000)).decode(), "filename": "scan.pdf"}
        before = service.median_ms(service.turn)
        sending = service.cost_ms(lambda: service.turn(part))
        return [f"{sending:.0f}", f"{before:.2f}", f"{service.median_ms(service.turn):.2f}"]

    def row(peer: str) -> list[str]:
        disk, costs = disk_after(peer, "plain", work)
        return [NAMES[peer], f"{disk / 1e6:.1f}", *costs]

    head = [f"A {ARGS.file_mb} MB file", "MB on disk", "Processor ms to send it", "A turn before", "A turn after"]
    print_table(head, map(row, ARGS.peers))


def echo() -> None:
    def row(turns: int) -> list[str]:
        def work(service: Service) -> list[str]:
            def turn() -> None:
                service.turn({"text": os.urandom(ECHOED_BYTES // 2).hex()})

            while service.turns < turns - SAMPLES:
                turn()
            return [f"{service.median_ms(turn):.1f}"]

        disk, costs = disk_after("a2a-ledger", "echo", work)
        return [f"{turns:,} turns", f"{disk / 1e6:.2f}", f"{disk / turns:,.0f}", *costs]

    head = ["The whole history in each reply", "MB on disk", "Bytes a turn", "Processor ms for the last turns"]
    print_table(head, map(row, ARGS.echoed))


def stream() -> None:
    def row(tokens: int) -> list[str]:
        def work(service: Service) -> list[str]:
            return [f"{service.cost_ms(lambda: service.turn({'text': str(tokens)})) * 1000 / tokens:.0f}"]

        disk, costs = disk_after("a2a-ledger", "stream", work)
        return [f"{tokens:,} tokens", *costs, f"{disk / tokens:.0f}"]

    print_table(["One streamed answer", "Processor µs a token", "Bytes a token on disk"], map(row, ARGS.tokens))


SHAPES = {"long": long, "echo": echo, "file": file, "stream": stream}
PEERS = ["a2a-ledger", "restate", "langgraph"]

parser = arguments(__doc__)
parser.add_argument("--only", nargs="+", default=[*SHAPES], choices=[*SHAPES])
parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
parser.add_argument("--turns", nargs="+", type=int, default=[20, 200, 2000], help="at least two sizes")
parser.add_argument("--echoed", nargs="+", type=int, default=[60, 600])
parser.add_argument("--tokens", nargs="+", type=int, default=[1000, 10_000])
parser.add_argument("--file-mb", type=int, default=10)
ARGS = parser.parse_args()
if len(ARGS.turns) < 2:
    parser.error("--turns needs at least two sizes")

for name in ARGS.only:
    SHAPES[name]()
