"""DBOS: one workflow per conversation, one step per turn, on SQLite or PostgreSQL.

DBOS leaves SQLite in rollback-journal mode; this switches the file to WAL, which is
faster and as durable (synchronous=FULL), unless the job says {"wal": false}.
DBOS.launch() resumes unfinished workflows by itself.
"""

import sqlite3
from contextlib import closing

from dbos import DBOS, SetWorkflowID

import workload
from workload import JOB, TURNS, Json

if JOB.get("postgres"):
    url = f"postgresql://bench@127.0.0.1:{JOB['ports']['server']}/postgres"
else:
    path = f"{JOB['data_dir']}/dbos.db"
    url = f"sqlite:///{path}"
    if JOB.get("wal", True):
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA journal_mode=WAL")

DBOS(
    config={
        "name": "bench",
        "application_version": "1",
        "system_database_url": url,
        "sys_db_pool_size": JOB.get("pool", 20),
        "enable_otlp": False,
        "log_level": "ERROR",
    }
)


@DBOS.step()
def turn(conversation: str, n: int, task_id: str | None) -> Json:
    return workload.send(conversation, n, task_id)


@DBOS.workflow()
def run(conversation: str) -> str:
    task: Json = {}
    for n in range(TURNS):
        task = turn(conversation, n, task.get("id"))
    return task["status"]["state"]


@DBOS.step()
async def turn_async(conversation: str, n: int, task_id: str | None) -> Json:
    return await workload.send_async(conversation, n, task_id)


@DBOS.workflow()
async def run_async(conversation: str) -> str:
    task: Json = {}
    for n in range(TURNS):
        task = await turn_async(conversation, n, task.get("id"))
    return task["status"]["state"]


def converse(conversation: str) -> None:
    with SetWorkflowID(conversation):
        run(conversation)


async def converse_async(conversation: str) -> None:
    with SetWorkflowID(conversation):
        await run_async(conversation)


async def main_async() -> None:
    async with workload.open_session():
        DBOS.launch()
        await workload.drive_async(converse_async)


# Blocking workflows were faster one at a time, asyncio workflows when many run at once.
if JOB.get("style", "async" if JOB["concurrency"] > 1 else "sync") == "async":
    import uvloop

    uvloop.run(main_async())
else:
    workload.open_pool()
    DBOS.launch()
    workload.drive(converse)
DBOS.destroy()
