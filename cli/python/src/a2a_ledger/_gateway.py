import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

import httpx

from ._address import base_url, checked_token, is_loopback
from ._scope import CONVERSATION, HEADERS, SUBJECT, TOKEN, Scope, headers_for, scopes


class Gateway:
    """The gateway at `url`. Make this before any client of a2a-sdk, which takes its plugins when it is made."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = url
        self._agents_url = base_url(url).join("agents/")
        self.token = None if token is None else checked_token(token)
        install_plugin()

    def agent_url(self, name: str) -> str:
        """The URL to give an A2A client in place of the agent's own."""
        return f"{self._agents_url}{quote(name, safe='')}"

    @contextmanager
    def conversation(self, conversation: str, *, subject: str | None = None) -> Iterator[None]:
        """Puts the block's A2A requests to this gateway into a conversation, and gives them the token.

        It holds for the running task or thread, and for asyncio tasks that are started inside the block.
        """
        headers = {CONVERSATION: header_text("conversation's id", conversation)}
        if subject is not None:
            headers[SUBJECT] = header_text("subject", subject)
        if self.token is not None:
            headers[TOKEN] = self.token
        install_plugin()
        entered = scopes.set((*scopes.get(), Scope(self._agents_url, headers)))
        try:
            yield
        finally:
            scopes.reset(entered)

    def httpx_client(self, *, timeout: float | None = None) -> httpx.AsyncClient:
        """An HTTP client that heeds `conversation`, for A2A clients without plugins, such as those of a2a-sdk 0.3."""
        trust_env = not is_loopback(self._agents_url)
        return httpx.AsyncClient(timeout=timeout, trust_env=trust_env, event_hooks={"request": [set_headers]})


async def set_headers(request: httpx.Request) -> None:
    # A redirect comes here with the headers of the request before it.
    for name in HEADERS:
        request.headers.pop(name, None)
    if ours := headers_for(str(request.url)):
        request.headers = httpx.Headers([*request.headers.raw, *((k.encode(), v.encode()) for k, v in ours.items())])


def header_text(what: str, text: str) -> str:
    """HTTP would trim some texts, which would then name something else."""
    if not text or text != text.strip(" ") or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"The {what} goes in a header, so it cannot be empty, or have control codes or outer spaces")
    return text


def install_plugin() -> None:
    try:
        from ._plugin import install
    except ImportError:  # a2a-sdk is optional, and 0.3 has no plugins.
        return
    install()
