"""A test agent on the Python a2a-sdk 1.x (A2A protocol 1.0). `roles.py` says what it does.

JSON-RPC is served at /rpc and HTTP+JSON under /rest.

    pip install -r requirements-python-v1.txt
    python python_v1.py --port 9001 --role flights --journal flights.jsonl
"""

import httpx
from a2a.helpers.proto_helpers import new_data_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part, Task, TaskState, TaskStatus
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette

from roles import MODES, Role, serve


class Executor(AgentExecutor):
    def __init__(self, role: Role) -> None:
        self.role = role

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        role, message, text = self.role, context.message, context.get_user_input()
        assert message is not None
        updater = updater_for(context, event_queue)
        references = list(message.reference_task_ids)
        is_answer = context.current_task is not None
        parts = [MessageToDict(part) for part in message.parts]
        role.note_message(message.message_id, updater.task_id, updater.context_id, references, parts)
        await role.stay_silent(message.message_id)

        if role.replies_directly(text, is_answer):
            await role.work(message.message_id)
            reply = updater.new_agent_message([Part(text=text)])
            reply.ClearField("task_id")
            await event_queue.enqueue_event(reply)
            return

        if not is_answer:
            submitted = TaskStatus(state=TaskState.TASK_STATE_SUBMITTED)
            submitted.timestamp.GetCurrentTime()
            await event_queue.enqueue_event(
                Task(id=updater.task_id, context_id=updater.context_id, status=submitted, history=[message])
            )
        await updater.start_work()
        await role.work(message.message_id)

        if role.name == "echo":
            await updater.add_artifact(list(message.parts), "echo", name="echo", last_chunk=True)
        elif result := role.result(updater.task_id, text, is_answer, references):
            name, summary, data = result
            await updater.add_artifact([Part(text=summary)], name, name=name)
            await updater.add_artifact([new_data_part(data)], name, name=name, append=True, last_chunk=True)
        else:
            await updater.requires_input(updater.new_agent_message([Part(text=role.question)]))
            return
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        self.role.note_cancel(context.task_id, context.context_id)
        await updater_for(context, event_queue).cancel()


def updater_for(context: RequestContext, event_queue: EventQueue) -> TaskUpdater:
    assert context.task_id and context.context_id
    return TaskUpdater(event_queue, context.task_id, context.context_id)


def build_app(role: Role) -> Starlette:
    card = AgentCard(
        name=role.name,
        description=role.description,
        version="1.0.0",
        supported_interfaces=[
            AgentInterface(url=f"{role.url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"),
            AgentInterface(url=f"{role.url}/rest", protocol_binding="HTTP+JSON", protocol_version="1.0"),
        ],
        capabilities=AgentCapabilities(streaming=True, push_notifications=True),
        default_input_modes=MODES,
        default_output_modes=MODES,
        skills=[AgentSkill(**role.skill)],
    )
    push_configs = InMemoryPushNotificationConfigStore()
    handler = DefaultRequestHandler(
        agent_executor=Executor(role),
        task_store=InMemoryTaskStore(),
        agent_card=card,
        push_config_store=push_configs,
        push_sender=BasePushNotificationSender(httpx.AsyncClient(trust_env=False), push_configs),
    )
    return Starlette(
        routes=[
            *create_agent_card_routes(card),
            *create_jsonrpc_routes(handler, "/rpc"),
            *create_rest_routes(handler, path_prefix="/rest"),
        ]
    )


if __name__ == "__main__":
    serve(build_app)
