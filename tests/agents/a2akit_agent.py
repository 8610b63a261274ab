"""A test agent on a2akit (A2A protocol 0.3). `roles.py` says what it does.

JSON-RPC is served at / and HTTP+JSON under /v1. Push notifications go to
127.0.0.1 only.

    pip install -r requirements-a2akit.txt
    python a2akit_agent.py --port 9001 --role flights --journal flights.jsonl
"""

from enum import Enum

from a2akit import A2AServer, AgentCardConfig, CapabilitiesConfig, LifecycleHooks, SkillConfig, TaskContext, Worker
from starlette.applications import Starlette

from roles import HOST, Role, serve


class RoleWorker(Worker):
    def __init__(self, role: Role) -> None:
        self.role = role
        self.contexts: dict[str, str | None] = {}  # task id -> context id, which hooks are not given

    async def handle(self, ctx: TaskContext) -> None:
        role, text, is_answer = self.role, ctx.user_text, bool(ctx.history)
        self.contexts[ctx.task_id] = ctx.context_id
        parts = [part.model_dump(mode="json", exclude_none=True) for part in ctx.parts]
        role.note_message(ctx.message_id, ctx.task_id, ctx.context_id, ctx.reference_task_ids, parts)
        # a2akit marks the task as working before it calls the worker, so here
        # the two delays simply add up.
        await role.stay_silent(ctx.message_id)
        await role.work(ctx.message_id)

        if role.replies_directly(text, is_answer):
            await ctx.reply_directly(text)
            return

        if role.name == "echo":
            # a2akit emits at most one text part and one data part per call.
            data = ctx.data_parts[0] if ctx.data_parts else None
            await ctx.emit_artifact(artifact_id="echo", name="echo", text=text, data=data, last_chunk=True)
        elif result := role.result(ctx.task_id, text, is_answer, ctx.reference_task_ids):
            name = result.name
            await ctx.emit_artifact(artifact_id=name, name=name, text=result.summary)
            await ctx.emit_artifact(artifact_id=name, name=name, data=result.data, append=True, last_chunk=True)
        else:
            await ctx.request_input(role.question)
            return
        await ctx.complete()

    async def on_terminal(self, task_id: str, state: Enum, _message: object) -> None:
        """Workers have no cancel callback, so record a cancel when it takes effect."""
        context_id = self.contexts.pop(task_id, None)
        if state.value == "canceled":
            self.role.note_cancel(task_id, context_id)


def build_app(role: Role) -> Starlette:
    worker = RoleWorker(role)
    card = AgentCardConfig(
        name=role.name,
        description=role.description,
        capabilities=CapabilitiesConfig(streaming=True, push_notifications=True),
        skills=[SkillConfig(**role.skill)],
    )
    return A2AServer(
        worker=worker,
        agent_card=card,
        hooks=LifecycleHooks(on_terminal=worker.on_terminal),
        additional_protocols=["http+json"],
        push_allow_http=True,
        push_allowed_hosts={HOST},
    ).as_fastapi_app()


if __name__ == "__main__":
    serve(build_app)
