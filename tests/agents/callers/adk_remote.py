"""ADK's `RemoteA2aAgent`. `lines.py` says how it is driven. It shows what ADK keeps in its session."""

import os

os.environ["OTEL_SDK_DISABLED"] = "true"

import httpx
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner
from google.genai import types

from lines import Say, drive


def spell(part: types.Part) -> str:
    """ADK shows an agent's question as a call for the user to answer, and its data as a file."""
    if part.function_call:
        return str(part.function_call.args)
    if part.inline_data and part.inline_data.data:
        return part.inline_data.data.decode()
    return "" if part.thought else part.text or ""


async def connect(url: str, http: httpx.AsyncClient) -> Say:
    runner = InMemoryRunner(RemoteA2aAgent("remote", f"{url}.well-known/agent-card.json", httpx_client=http))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")

    async def say(text: str) -> str:
        shown = ""
        async for event in runner.run_async(user_id="user", session_id=session.id, new_message=types.UserContent(text)):
            shown += event.error_message or ""
            for part in (event.content and not event.partial and event.content.parts) or []:
                shown += spell(part)
        return shown

    return say


if __name__ == "__main__":
    drive(connect)
