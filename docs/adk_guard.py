"""An ADK workflow with two remote agents, which it reaches through the gateway. See gateway.md.

    python adk_guard.py http://127.0.0.1:7421 TOKEN

ADK sends each remote agent the whole session. So the passport that is meant for the airline would reach the hotel too.
"""

import asyncio
import sys

import httpx
from google.adk.agents import SequentialAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner
from google.genai import types


async def main(gateway: str, token: str) -> None:
    headers = {"Authorization": f"Bearer {token}", "A2A-Ledger-Conversation": "trip"}
    async with httpx.AsyncClient(headers=headers, timeout=600) as http:

        def remote(name: str) -> RemoteA2aAgent:
            return RemoteA2aAgent(name, f"{gateway}/agents/{name}/.well-known/agent-card.json", httpx_client=http)

        runner = InMemoryRunner(SequentialAgent(name="trip", sub_agents=[remote("flights"), remote("hotels")]))
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
        request = types.UserContent("Book a flight to Lisbon, and a hotel. My passport is X1234567.")
        async for event in runner.run_async(user_id="user", session_id=session.id, new_message=request):
            parts = (event.content and event.content.parts) or []
            if said := event.error_message or "".join(part.text or "" for part in parts):
                print(f"{event.author}: {said}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
