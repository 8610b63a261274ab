"""A test agent on the Python a2a-sdk 0.3.x (A2A protocol 0.3). `roles.py` says what it does.

JSON-RPC is served at /rpc, and HTTP+JSON in its protobuf form at /rest.

    pip install -r requirements-python-v03.txt
    python python_v03.py --port 9001 --role flights --journal flights.jsonl
"""

import httpx
from a2a.server import tasks
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    DataPart,
    Part,
    Task,
    TaskState,
    TaskStatus,
    TextPart,
)
from a2a.utils import new_agent_text_message
from starlette.applications import Starlette

from roles import MODES, Role, serve


class Executor(AgentExecutor):
    def __init__(self, role: Role) -> None:
        self.role = role

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        message, task_id, context_id = context.message, context.task_id, context.context_id
        assert message and task_id and context_id
        role, text, references = self.role, context.get_user_input(), message.reference_task_ids or []
        is_answer = context.current_task is not None
        parts = [part.model_dump(mode="json", exclude_none=True) for part in message.parts]
        role.note_message(message.message_id, task_id, context_id, references, parts)
        await role.stay_silent(message.message_id)

        if role.replies_directly(text, is_answer):
            await role.work(message.message_id)
            await event_queue.enqueue_event(new_agent_text_message(text, context_id))
            return

        updater = tasks.TaskUpdater(event_queue, task_id, context_id)
        if not is_answer:
            submitted = TaskStatus(state=TaskState.submitted)
            await event_queue.enqueue_event(
                Task(id=task_id, context_id=context_id, status=submitted, history=[message])
            )
        await updater.start_work()
        await role.work(message.message_id)

        if role.name == "echo":
            await updater.add_artifact(list(message.parts), "echo", name="echo", last_chunk=True)
        elif result := role.result(task_id, text, is_answer, references):
            name, summary, data = result
            await updater.add_artifact([Part(TextPart(text=summary))], name, name=name)
            await updater.add_artifact([Part(DataPart(data=data))], name, name=name, append=True, last_chunk=True)
        else:
            await updater.requires_input(updater.new_agent_message([Part(TextPart(text=role.question))]), final=True)
            return
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        self.role.note_cancel(context.task_id, context.context_id)
        await tasks.TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def build_app(role: Role) -> Starlette:
    card = AgentCard(
        name=role.name,
        description=role.description,
        version="1.0.0",
        url=f"{role.url}/rpc",
        additional_interfaces=[AgentInterface(transport="HTTP+JSON", url=f"{role.url}/rest")],
        capabilities=AgentCapabilities(streaming=True, push_notifications=True),
        default_input_modes=MODES,
        default_output_modes=MODES,
        skills=[AgentSkill(**role.skill)],
    )
    push_configs = tasks.InMemoryPushNotificationConfigStore()
    handler = DefaultRequestHandler(
        agent_executor=Executor(role),
        task_store=tasks.InMemoryTaskStore(),
        push_config_store=push_configs,
        push_sender=tasks.BasePushNotificationSender(httpx.AsyncClient(trust_env=False), push_configs),
    )
    app = A2AStarletteApplication(card, handler).build(rpc_url="/rpc")
    app.mount("/rest", A2ARESTFastAPIApplication(card, handler).build())
    return app


if __name__ == "__main__":
    serve(build_app)
