"""The client of a2a-sdk 1.x, driven line by line.

    python python_client.py URL JSONRPC|HTTP+JSON stream|block TOKEN

Each line of input is {"method": "send" | "get" | "list" | "cancel" | "subscribe", "params": {...}}. Each line of
output is the result as the SDK understood it, or {"error": its class}. A send gives a list of all its events, and a
subscription a list of its first.
"""

import asyncio
import json
import sys
from typing import Any

import httpx
from a2a.client import Client, ClientConfig, create_client
from a2a.types import CancelTaskRequest, GetTaskRequest, ListTasksRequest, SendMessageRequest, SubscribeToTaskRequest
from google.protobuf.json_format import MessageToDict, ParseDict


async def perform(client: Client, method: str, params: dict[str, Any]) -> object:
    if method == "send":
        return [MessageToDict(event) async for event in client.send_message(ParseDict(params, SendMessageRequest()))]
    if method == "subscribe":
        return [MessageToDict(await anext(client.subscribe(ParseDict(params, SubscribeToTaskRequest()))))]
    if method == "get":
        return MessageToDict(await client.get_task(ParseDict(params, GetTaskRequest())))
    if method == "list":
        return MessageToDict(await client.list_tasks(ParseDict(params, ListTasksRequest())))
    return MessageToDict(await client.cancel_task(ParseDict(params, CancelTaskRequest())))


async def main(url: str, binding: str, mode: str, token: str) -> None:
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=None, trust_env=False) as http:
        config = ClientConfig(streaming=mode == "stream", httpx_client=http, supported_protocol_bindings=[binding])
        client = await create_client(url, config)
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                result = await perform(client, **json.loads(line))
            except Exception as error:
                result = {"error": type(error).__name__, "detail": str(error)}
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
