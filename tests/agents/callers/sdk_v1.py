"""The client of a2a-sdk 1.x. `lines.py` says how it is driven."""

from uuid import uuid4

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import Message, Part, Role, SendMessageRequest, TaskState

from lines import Say, drive


async def connect(url: str, http: httpx.AsyncClient) -> Say:
    client = await create_client(url, ClientConfig(httpx_client=http))
    asking = None

    async def say(text: str) -> str:
        nonlocal asking
        message = Message(message_id=str(uuid4()), role=Role.ROLE_USER, parts=[Part(text=text)], task_id=asking)
        shown: list[Part] = []
        async for event in client.send_message(SendMessageRequest(message=message)):
            update = event.status_update
            shown += [*event.artifact_update.artifact.parts, *update.status.message.parts]
            asking = update.task_id if update.status.state == TaskState.TASK_STATE_INPUT_REQUIRED else None
        return "".join(part.text for part in shown)

    return say


if __name__ == "__main__":
    drive(connect)
