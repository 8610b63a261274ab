"""The Google ADK agent of tutorial.md. A script stands in for its model, so it needs no API key.

Usage: python tutorial_agent.py PORT
"""

import asyncio
import logging
import sys
import warnings
from collections.abc import AsyncGenerator

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.long_running_tool import LongRunningFunctionTool
from google.genai import types


def ask_user(question: str) -> None:
    """Puts a question to the user."""


class Script(BaseLlm):
    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        message = " ".join(part.text or "" for part in llm_request.contents[-1].parts or [])
        if len(llm_request.contents) == 1:
            reply = types.Part.from_function_call(name="ask_user", args={"question": "Where do you fly from?"})
        elif message.startswith("Pay"):
            print("Paying.", flush=True)
            reply = types.Part(text="Paid. Have a good trip.")
        else:
            # The wait lets the reader kill the caller while the agent is at work.
            print("Booking. Press Enter to finish.", flush=True)
            await asyncio.to_thread(sys.stdin.readline)
            reply = types.Part(text="Booked flight LH1166 for 129 EUR.")
        yield LlmResponse(content=types.ModelContent(reply))


if __name__ == "__main__":
    # ADK's notices, and the SDK's report of each harmless probe, would bury the lines above.
    logging.getLogger("a2a").setLevel(logging.CRITICAL)
    logging.getLogger("google_adk").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", message=r"\[EXPERIMENTAL\]")
    port = int(sys.argv[1])
    agent = LlmAgent(name="flights", model=Script(model="script"), tools=[LongRunningFunctionTool(ask_user)])
    uvicorn.run(to_a2a(agent, host="127.0.0.1", port=port), host="127.0.0.1", port=port, access_log=False)
