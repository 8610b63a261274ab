"""What the stock clients here share. Each is driven line by line.

    python CLIENT.py TOKEN CONVERSATION

A line of input is an agent's URL, a space, and what the user says to it. The client goes on in the task that it has
open with that agent. A line of output is a JSON string: all that the user is then shown.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable

import httpx

Say = Callable[[str], Awaitable[str]]


def drive(connect: Callable[[str, httpx.AsyncClient], Awaitable[Say]]) -> None:
    async def main(token: str, conversation: str) -> None:
        headers = {"Authorization": f"Bearer {token}", "A2A-Ledger-Conversation": conversation}
        agents: dict[str, Say] = {}
        async with httpx.AsyncClient(headers=headers, timeout=None, trust_env=False) as http:
            while line := await asyncio.to_thread(sys.stdin.readline):
                url, text = line.strip().split(" ", 1)
                if url not in agents:
                    agents[url] = await connect(url, http)
                try:
                    shown = await agents[url](text)
                except Exception as error:
                    shown = f"{type(error).__name__}: {error}"
                print(json.dumps(shown), flush=True)

    asyncio.run(main(*sys.argv[1:]))
