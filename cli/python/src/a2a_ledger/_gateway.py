import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from ._address import base_url, checked_token
from ._hook import watch
from ._scope import CONVERSATION, SEQUENTIAL, SUBJECT, TOKEN, Scope, scopes


class Gateway:
    """The gateway at `url`.

    Making one hooks the async clients of httpx, which a2a-sdk and the frameworks use. Only their requests to the
    gateway's agents change. They heed `conversation`, and use the environment's proxy only for HTTPS to another
    machine.
    """

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = url
        self._agents_url = base_url(url).join("agents/")
        self.token = None if token is None else checked_token(token)
        watch(self._agents_url)

    def agent_url(self, name: str) -> str:
        """The URL to give an A2A client in place of the agent's own."""
        return f"{self._agents_url}{quote(name, safe='')}"

    @contextmanager
    def conversation(
        self, conversation: str, *, subject: str | None = None, sequential: bool = False
    ) -> Iterator[None]:
        """Puts the block's A2A requests to this gateway into a conversation, and gives them the token.

        It holds for the running task or thread, and for the asyncio tasks and `asyncio.to_thread` calls that start
        inside the block. Blocks nest. A stream's request leaves at its first read, so read it in the block.

        `sequential` is for a client that cannot name a task, such as Strands'. It promises one request at a time to
        each agent, so that the message after a question is its answer.

        An id or a subject that no header can carry raises `ValueError`.
        """
        headers = {CONVERSATION: header_text("conversation's id", conversation)}
        if subject is not None:
            headers[SUBJECT] = header_text("subject", subject)
        if sequential:
            headers[SEQUENTIAL] = "true"
        if self.token is not None:
            headers[TOKEN] = self.token
        entered = scopes.set((*scopes.get(), Scope(self._agents_url, headers)))
        try:
            yield
        finally:
            scopes.reset(entered)


def header_text(what: str, text: str) -> str:
    """HTTP would trim some texts, which would then name something else."""
    if not text or text != text.strip(" ") or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"The {what} goes in a header, so it cannot be empty, or have control codes or outer spaces")
    return text
