"""The API's routes. Each is described once, for both clients."""

import functools
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)
from urllib.parse import quote

from .documents import (
    AddedNote,
    ConversationPage,
    ConversationView,
    FullView,
    InboxPage,
    Json,
    Part,
    RecordedFact,
    Status,
    Told,
    TurnResult,
)

if TYPE_CHECKING:
    from ._client import AsyncClient, Client

Arguments = ParamSpec("Arguments")
Document = TypeVar("Document")


@dataclass(frozen=True)
class Call(Generic[Document]):
    """A request that has yet to be sent, and the type of its result."""

    method: Literal["GET", "POST"]
    segments: tuple[str, ...]
    fields: Mapping[str, object]

    def request(self) -> dict[str, Any]:
        """The arguments for httpx."""
        path = "/".join(map(escaped, self.segments))
        given = {name: value for name, value in self.fields.items() if value is not None or name == "value"}
        return {"method": self.method, "url": path, "params" if self.method == "GET" else "json": given}


def escaped(segment: str) -> str:
    """Left as they are, the ids `.` and `..` would be taken for steps along the path."""
    return "%2E" * len(segment) if segment in (".", "..") else quote(segment, safe="")


class Verb(Generic[Arguments, Document]):
    """Makes a function that describes a call into a method that performs it, in the way of its client."""

    def __init__(self, describe: Callable[Concatenate[Any, Arguments], Call[Document]]) -> None:
        self.describe = describe
        self.__doc__ = describe.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[Arguments, Document]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[Arguments, Coroutine[Any, Any, Document]]: ...
    def __get__(self, client: "Client | AsyncClient | None", owner: type) -> object:
        if client is None:
            return self
        describe = self.describe.__get__(client)
        return functools.wraps(describe)(lambda *args, **kwargs: client._perform(describe(*args, **kwargs)))


class Command(TypedDict, total=False):
    """What any command may have. With a `key` it is safe to repeat. `by` and `reason` are for the record."""

    key: str
    by: str
    reason: str


class Open(Command, total=False):
    subjects: list[str]
    labels: dict[str, str]
    agents: list[str]
    turns: int
    turns_per_task: int


class Fact(Command, total=False):
    share: list[str]
    on_request: list[str]
    sensitive: bool


class Send(Command, total=False):
    parts: list[Part]
    question: int
    task: str
    new: bool
    confirm: bool
    no_wait: bool
    needs_approval: str
    artifacts: list[Json]
    metadata: Json
    headers: dict[str, str]
    extensions: list[str]
    accepted_output_modes: list[str]


class Resolve(Command, total=False):
    resend: bool
    drop: bool
    task: str


class Filters(TypedDict, total=False):
    agent: str
    limit: int
    page: int | None


def command(route: str, conversation: str, **fields: object) -> Call[Any]:
    return Call("POST", (route,), {"conversation": conversation, **fields})


def label_filters(labels: Mapping[str, str] | None) -> list[str]:
    return [f"{key}={value}" for key, value in (labels or {}).items()]


class Verbs:
    @Verb
    def open(
        self, conversation: str, *, deadline: timedelta | None = None, **options: Unpack[Open]
    ) -> Call[ConversationView]:
        """Opens a conversation, or gives the one that has this id."""
        deadline_ms = None if deadline is None else deadline // timedelta(milliseconds=1)
        return command("open", conversation, deadline_ms=deadline_ms, **options)

    @Verb
    def fact(self, conversation: str, name: str, value: object, **options: Unpack[Fact]) -> Call[RecordedFact]:
        """Records a fact, and which agents may be told it."""
        return command("fact", conversation, name=name, value=value, **options)

    @Verb
    def note(
        self, conversation: str, kind: str, text: str | None = None, *, data: object = None, **options: Unpack[Command]
    ) -> Call[AddedNote]:
        """Adds to the service's own trail. No agent is told."""
        return command("note", conversation, kind=kind, text=text, data=data, **options)

    @Verb
    def send(self, conversation: str, agent: str, text: str | None = None, **options: Unpack[Send]) -> Call[TurnResult]:
        """Takes a turn and waits for its outcome. A question, a doubt or a failed task is a result, not an error."""
        return command("send", conversation, agent=agent, text=text, **options)

    @Verb
    def wait(self, conversation: str, turn: int) -> Call[TurnResult]:
        """Waits for the outcome of a turn that was sent with `no_wait`."""
        return command("wait", conversation, turn=turn)

    @Verb
    def approve(
        self, conversation: str, turn: int, *, draft: str | None = None, **options: Unpack[Command]
    ) -> Call[TurnResult]:
        """Approves a held turn. `draft` is the id of the draft that the approver saw."""
        return command("approve", conversation, turn=turn, draft=draft, **options)

    @Verb
    def deny(self, conversation: str, turn: int, **options: Unpack[Command]) -> Call[TurnResult]:
        """Denies a held turn, which is then never sent."""
        return command("deny", conversation, turn=turn, **options)

    @Verb
    def resolve(self, conversation: str, turn: int, **options: Unpack[Resolve]) -> Call[TurnResult]:
        """Settles an escalated turn with one of `resend`, `drop` and `task`."""
        return command("resolve", conversation, turn=turn, **options)

    @Verb
    def end(
        self, conversation: str, status: Literal["done", "abandoned", "escalated"], **options: Unpack[Command]
    ) -> Call[ConversationView]:
        """Ends a conversation for good."""
        return command("end", conversation, **{"as": status}, **options)

    @Verb
    def show(self, conversation: str, *, reveal: bool = False, reason: str | None = None) -> Call[FullView]:
        """A conversation with its turns and facts. A reveal is recorded, with its reason."""
        return Call("GET", ("conversations", conversation), {"reveal": reveal, "reason": reason})

    @Verb
    def told(self, conversation: str, *, reveal: bool = False, reason: str | None = None) -> Call[Told]:
        """What each agent was sent. A reveal is recorded, with its reason."""
        return Call("GET", ("conversations", conversation, "told"), {"reveal": reveal, "reason": reason})

    @Verb
    def conversations(
        self,
        *,
        status: Status | None = None,
        subject: str | None = None,
        labels: Mapping[str, str] | None = None,
        **filters: Unpack[Filters],
    ) -> Call[ConversationPage]:
        """A page of conversations. Give its `next` as `page` for more."""
        fields = {"status": status, "subject": subject, "label": label_filters(labels), **filters}
        return Call("GET", ("conversations",), fields)

    @Verb
    def inbox(
        self, *, reason: str | None = None, labels: Mapping[str, str] | None = None, **filters: Unpack[Filters]
    ) -> Call[InboxPage]:
        """A page of what waits for a person. Give its `next` as `page` for more."""
        return Call("GET", ("inbox",), {"reason": reason, "label": label_filters(labels), **filters})

    @Verb
    def get(self, /, *segments: str, **query: object) -> Call[Json]:
        """Reads any route that gives one JSON document, as in `get("conversations", "trip-7", "log", after=20)`."""
        return Call("GET", segments, query)

    @Verb
    def post(self, route: str, /, **fields: object) -> Call[Json]:
        """Gives any command, as in `post("hold", conversation="trip-7")`."""
        return Call("POST", (route,), fields)
