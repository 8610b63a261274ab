"""Temporal: one workflow per conversation, one activity per turn; worker and client share a process.

Eager workflow start and eager activities are on. Local activities are not used: their
results are recorded only when the workflow task ends, not before the next turn.
Temporal notices a dead worker by timeouts, so recovery time follows TIMEOUT.
"""

import asyncio
from datetime import timedelta

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import workload
from workload import JOB, TURNS, Json

TIMEOUT = timedelta(seconds=2 if JOB["mode"] == "crash" else 10)
RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=100))


@activity.defn
async def turn(conversation: str, n: int, task_id: str | None) -> Json:
    return await workload.send_async(conversation, n, task_id)


@workflow.defn
class Conversation:
    @workflow.run
    async def run(self, conversation: str) -> str:
        task: Json = {}
        for n in range(TURNS):
            task = await workflow.execute_activity(
                turn, args=[conversation, n, task.get("id")], start_to_close_timeout=TIMEOUT, retry_policy=RETRY
            )
        return task["status"]["state"]


async def start_worker() -> tuple[Client, Worker]:
    for _ in range(400):  # the server may still be starting
        try:
            client = await Client.connect(f"127.0.0.1:{JOB['ports']['server']}")
            break
        except RuntimeError:
            await asyncio.sleep(0.05)
    else:
        raise TimeoutError("no Temporal server")
    return client, Worker(
        client,
        task_queue="bench",
        workflows=[Conversation],
        activities=[turn],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=512,
        max_concurrent_workflow_tasks=512,
        max_concurrent_workflow_task_polls=16,
        max_concurrent_activity_task_polls=16,
        sticky_queue_schedule_to_start_timeout=TIMEOUT,
    )


async def main() -> None:
    client, worker = await start_worker()

    async def converse(conversation: str) -> None:
        try:
            await client.execute_workflow(
                Conversation.run,
                conversation,
                id=conversation,
                task_queue="bench",
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                task_timeout=TIMEOUT,
                request_eager_start=True,
            )
        except WorkflowAlreadyStartedError:
            await client.get_workflow_handle(conversation).result()

    async with workload.open_session(), worker:
        await workload.drive_async(converse)


uvloop.run(main())
