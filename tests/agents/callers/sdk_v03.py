"""The client of a2a-sdk 0.3. `lines.py` says how it is driven."""

from uuid import uuid4

import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import Message, Part, Role, TaskState, TextPart
from a2a.utils import get_text_parts

from lines import Say, drive


async def connect(url: str, http: httpx.AsyncClient) -> Say:
    card = await A2ACardResolver(http, url).get_agent_card()
    client = ClientFactory(ClientConfig(httpx_client=http)).create(card)
    asking = None

    async def say(text: str) -> str:
        nonlocal asking
        message = Message(message_id=str(uuid4()), role=Role.user, parts=[Part(TextPart(text=text))], task_id=asking)
        task = [event[0] async for event in client.send_message(message) if isinstance(event, tuple)][-1]
        asking = task.id if task.status.state == TaskState.input_required else None
        shown = [part for artifact in task.artifacts or [] for part in artifact.parts]
        return "".join(get_text_parts(shown + (task.status.message.parts if task.status.message else [])))

    return say


if __name__ == "__main__":
    drive(connect)
