"""Strands' `A2AAgent`. `lines.py` says how it is driven. It names no task, so it calls as a sequential caller."""

import os

os.environ["OTEL_SDK_DISABLED"] = "true"

import httpx
from a2a.client import ClientConfig
from strands.agent.a2a_agent import A2AAgent

from lines import Say, drive


async def connect(url: str, http: httpx.AsyncClient) -> Say:
    http.headers["A2A-Ledger-Sequential"] = "true"
    agent = A2AAgent(url, client_config=ClientConfig(httpx_client=http))

    async def say(text: str) -> str:
        result = await agent.invoke_async(text)
        return "".join(block.get("text", "") for block in result.message["content"])

    return say


if __name__ == "__main__":
    drive(connect)
