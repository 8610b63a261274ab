"""LangGraph: one thread per conversation, one node per turn, durability="sync".

The SQLite checkpointer sets WAL mode; SQLite's default synchronous=FULL is left on.
LangGraph does not resume threads by itself, so after a crash the caller does it.
For shapes.py, a long conversation is one thread with one invocation per turn.
"""

from collections.abc import Awaitable, Callable
from typing import TypedDict

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

import workload
from workload import JOB, TURNS, Json

DB = f"{JOB['data_dir']}/langgraph.db"


class State(TypedDict, total=False):
    conversation: str
    parts: list[Json]
    task: Json  # the latest reply; earlier ones stay in earlier checkpoints


def build(make_node: Callable[[int], object], checkpointer: BaseCheckpointSaver) -> CompiledStateGraph:
    graph, previous = StateGraph(State), START
    for n in range(TURNS):
        graph.add_node(f"turn{n}", make_node(n)).add_edge(previous, f"turn{n}")
        previous = f"turn{n}"
    return graph.add_edge(previous, END).compile(checkpointer=checkpointer)


def main() -> None:
    from langgraph.checkpoint.sqlite import SqliteSaver

    def make_node(n: int) -> Callable[[State], State]:
        def node(state: State) -> State:
            return {"task": workload.send(state["conversation"], n, state.get("task", {}).get("id"))}

        return node

    def converse(conversation: str) -> None:
        config = {"configurable": {"thread_id": conversation}}
        known = JOB.get("recovering") and saver.get_tuple(config)
        graph.invoke(None if known else {"conversation": conversation}, config, durability="sync")

    workload.open_pool()
    with SqliteSaver.from_conn_string(DB) as saver:
        saver.setup()
        graph = build(make_node, saver)
        workload.drive(converse)


def serve() -> None:
    from langgraph.checkpoint.sqlite import SqliteSaver

    def node(state: State) -> State:
        return {"task": workload.send_parts(state["parts"], state.get("task", {}).get("contextId"))}

    workload.open_pool()
    with SqliteSaver.from_conn_string(DB) as saver:
        graph = StateGraph(State).add_node("turn", node).add_edge(START, "turn").compile(checkpointer=saver)
        config = {"configurable": {"thread_id": "long"}}
        workload.serve(lambda parts: graph.invoke({"parts": parts}, config, durability="sync")["task"])


async def main_async() -> None:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    def make_node(n: int) -> Callable[[State], Awaitable[State]]:
        async def node(state: State) -> State:
            return {"task": await workload.send_async(state["conversation"], n, state.get("task", {}).get("id"))}

        return node

    async def converse(conversation: str) -> None:
        config = {"configurable": {"thread_id": conversation}}
        known = JOB.get("recovering") and await saver.aget_tuple(config)
        await graph.ainvoke(None if known else {"conversation": conversation}, config, durability="sync")

    async with workload.open_session(), AsyncSqliteSaver.from_conn_string(DB) as saver:
        await saver.setup()
        graph = build(make_node, saver)
        await workload.drive_async(converse)


if JOB["mode"] == "serve":
    serve()
elif JOB.get("style") == "async":  # measured slower than threads
    import uvloop

    uvloop.run(main_async())
else:
    main()
