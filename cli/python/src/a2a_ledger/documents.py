"""The JSON API's results, which are plain dictionaries. `/api/v1/openapi.json` describes each under the same name."""

from typing import Any, Literal, NotRequired, TypedDict

Json = dict[str, Any]
Status = Literal["open", "done", "abandoned", "escalated", "expired"]
TurnState = Literal[
    "queued",
    "working",
    "input_required",
    "auth_required",
    "completed",
    "failed",
    "canceled",
    "rejected",
    "replied",
    "in_doubt",
    "not_sent",
]


class Part(TypedDict, total=False):
    text: str
    data: Any
    url: str
    raw: str
    filename: str
    mediaType: str
    metadata: Json


class Artifact(TypedDict):
    id: str
    name: str | None
    parts: list[Part]


class Escalation(TypedDict):
    reason: str
    turn: int
    since: str


class TurnView(TypedDict):
    conversation: str
    turn: int
    agent: str
    state: TurnState
    message_id: str
    context_id: str | None
    task_id: str | None
    accepted_at: str
    attempts: int
    delivery: Literal["possible", "confirmed"] | None
    dropped: bool
    parts: list[Part]
    text: str | None
    question: str | None
    question_id: int | None
    question_parts: list[Part]
    reply: str | None
    reply_parts: list[Part]
    artifacts: list[Artifact]
    escalation: Escalation | None
    error: str | None
    approval: NotRequired[Json | None]
    approvals: list[Json]
    usage: Json | None
    gateway: NotRequired[Json | None]


class TurnResult(TurnView):
    blocked_by: NotRequired[Escalation | None]


class ConversationView(TypedDict):
    conversation: str
    status: Status
    opened_at: str
    updated_at: str
    deadline: str
    budget: dict[str, int]
    turns_used: int
    held: bool
    subjects: list[str]
    labels: dict[str, str]
    allowed_agents: list[str] | None
    trace_id: str
    turns: list[TurnView]
    threads: dict[str, Json]
    escalations: list[Escalation]
    anomalies: list[Json]
    notes: list[Json]


class FullView(ConversationView):
    facts: dict[str, Json]
    seq: int


class RecordedFact(TypedDict):
    conversation: str
    name: str
    version: int
    share: list[str]
    on_request: list[str]
    sensitive: bool
    stale: list[str]


class AddedNote(TypedDict):
    conversation: str
    note: int
    kind: str
    text: str
    data: Any
    by: str
    reason: str | None
    time: str


class AgentTold(TypedDict):
    turns: list[Json]
    facts: list[Json]
    artifacts: list[Json]
    gave: list[Json]
    refused: list[Json]


class Told(TypedDict):
    conversation: str
    agents: dict[str, AgentTold]


class Brief(TypedDict):
    conversation: str
    status: Status
    agents: list[str]
    labels: dict[str, str]
    opened_at: str
    updated_at: str
    deadline: str
    turns_used: int
    waiting: int
    held: bool


class ConversationPage(TypedDict):
    conversations: list[Brief]
    next: int | None
    unreadable: list[Json]


class InboxItem(TypedDict):
    item: str
    conversation: str
    turn: int
    agent: str
    reason: str
    summary: str
    since: str
    task_id: str | None
    question: str | None
    question_id: int | None
    error: str | None
    approval: NotRequired[Json | None]
    actions: list[Json]


class InboxPage(TypedDict):
    inbox: list[InboxItem]
    total: int
    next: int | None
    unreadable: list[Json]
