"""What the Python test agents share: their options, their journal and what each role says.

Roles:
  flights  Asks for the departure city, then completes with an itinerary. A new
           task that carries referenceTaskIds completes with a later flight.
  hotels   Asks for a nightly budget, then completes with two options.
  echo     Completes with the parts it was sent. Text that starts with
           "direct:" is answered with a Message instead of a Task.

Answering a question with "?" makes the agent ask it again.

The journal gets one JSON line for each message the agent ran and for each
cancellation. No agent deduplicates: that is left to the SDK, so the journal
shows what the SDK let through. Tasks are kept in memory only.

With --hold, each message stops at that stage until there is a file named after
its id beside the journal, so a test can act at an exact point.

An agent prints its URL once it is listening.
"""

import argparse
import asyncio
import json
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn
from starlette.types import ASGIApp

HOST = "127.0.0.1"
MODES = ["text/plain", "application/json"]
QUESTIONS = {
    "flights": "Which city are you departing from?",
    "hotels": "What is your nightly budget?",
}
FLIGHT = {"flight": "XA101", "to": "Lisbon", "date": "12 March", "arrival": "18:40", "priceEur": 129}
LATER_FLIGHT = {**FLIGHT, "flight": "XA105", "arrival": "22:15", "priceEur": 99}
HOTELS = [
    {"name": "Runway Inn", "nightlyEur": 95},
    {"name": "Terminal Garden Hotel", "nightlyEur": 140},
]


class Result(NamedTuple):
    """The artifact that a travel role completes with."""

    name: str
    summary: str
    data: dict[str, Any]


@dataclass
class Role:
    """One agent's part, independent of the protocol."""

    name: str
    url: str
    journal: Path
    silent_seconds: float
    delay_seconds: float
    hold: str | None
    origins: dict[str, str] = field(default_factory=dict)  # task id -> departure city

    @property
    def question(self) -> str:
        return QUESTIONS[self.name]

    @property
    def description(self) -> str:
        return f"Scripted {self.name} agent"

    @property
    def skill(self) -> dict[str, Any]:
        return {"id": self.name, "name": self.name, "description": f"Plays the {self.name} role", "tags": ["test"]}

    async def stay_silent(self, message_id: str) -> None:
        await self._spend("silent", self.silent_seconds, message_id)

    async def work(self, message_id: str) -> None:
        await self._spend("working", self.delay_seconds, message_id)

    async def _spend(self, stage: str, seconds: float, message_id: str) -> None:
        await asyncio.sleep(seconds)
        while stage == self.hold and not self.journal.with_name(message_id).exists():
            await asyncio.sleep(0.02)

    def replies_directly(self, text: str, is_answer: bool) -> bool:
        return self.name == "echo" and text.startswith("direct:") and not is_answer

    def result(self, task_id: str, text: str, is_answer: bool, references: Sequence[str]) -> Result | None:
        """Return what to complete with, or None to ask the question."""
        wants_later = self.name == "flights" and bool(references) and not is_answer
        if not wants_later and (not is_answer or text.strip() == "?"):
            return None
        if self.name == "hotels":
            return Result("hotels", "Two hotels near the airport.", {"budget": text, "options": HOTELS})
        origin = self.origins.get(references[0], "unknown") if wants_later else text
        self.origins[task_id] = origin
        flight = {**(LATER_FLIGHT if wants_later else FLIGHT), "from": origin}
        return Result("itinerary", f"{flight['flight']} arrives in Lisbon at {flight['arrival']}.", flight)

    def note_message(
        self, message_id: str, task_id: str, context_id: str | None, references: Sequence[str], parts: list[Any]
    ) -> None:
        ids = {"messageId": message_id, "taskId": task_id, "contextId": context_id}
        self._note({"event": "message", **ids, "referenceTaskIds": list(references), "parts": parts})

    def note_cancel(self, task_id: str | None, context_id: str | None) -> None:
        self._note({"event": "cancel", "taskId": task_id, "contextId": context_id})

    def _note(self, entry: dict[str, Any]) -> None:
        with self.journal.open("a", encoding="utf-8") as journal:
            journal.write(json.dumps(entry) + "\n")


def serve(build_app: Callable[[Role], ASGIApp]) -> None:
    """Parse the command line and serve the agent on loopback until it is killed."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--role", choices=["flights", "hotels", "echo"], required=True)
    parser.add_argument("--journal", type=Path, required=True, metavar="FILE", help="JSON Lines file to append to")
    parser.add_argument("--delay-ms", type=int, default=0, help="time each turn spends working")
    parser.add_argument("--silent-ms", type=int, default=0, help="time each turn runs before it reports anything")
    parser.add_argument("--hold", choices=["silent", "working"], help="where each turn waits to be released")
    options = parser.parse_args()

    options.journal.touch()
    listener = socket.create_server((HOST, options.port))
    url = f"http://{HOST}:{listener.getsockname()[1]}"
    silent, delay = options.silent_ms / 1000, options.delay_ms / 1000
    app = build_app(Role(options.role, url, options.journal, silent, delay, options.hold))
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
