from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, cast

import httpx

from ._address import avoids_proxy, base_url, checked_token
from ._errors import ApiError, ConnectionFailed, Refused
from ._verbs import Call, Document, Verbs

CONNECT_SECONDS = 10
MAYBE_DONE = "The command may have been done. If it had a key, it is safe to repeat with that key."


class Client(Verbs):
    """The JSON API of the console at `url`. A call waits as long as its command takes, or `timeout` seconds.

    No call is retried, and no redirect followed. The environment's proxy is used only for HTTPS to another machine.
    """

    def __init__(self, url: str, token: str, *, timeout: float | None = None) -> None:
        self.url = url
        self._http = httpx.Client(**http_settings(url, token, timeout))

    def _perform(self, call: Call[Document]) -> Document:
        with explaining_failures(self.url):
            return cast(Document, document(self._http.request(**call.request())))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Verbs):
    """`Client`, with calls to await. Cancelling a call does not undo a command that the ledger has accepted."""

    def __init__(self, url: str, token: str, *, timeout: float | None = None) -> None:
        self.url = url
        self._http = httpx.AsyncClient(**http_settings(url, token, timeout))

    async def _perform(self, call: Call[Document]) -> Document:
        with explaining_failures(self.url):
            return cast(Document, document(await self._http.request(**call.request())))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def http_settings(url: str, token: str, timeout: float | None) -> dict[str, Any]:
    base = base_url(url)
    return {
        "base_url": base.join("api/v1/"),
        "headers": {"Authorization": f"Bearer {checked_token(token)}"},
        "timeout": httpx.Timeout(timeout, connect=CONNECT_SECONDS if timeout is None else timeout),
        # Sends that wait on slow agents must not hold up the approval that would let them finish.
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
        "trust_env": not avoids_proxy(base),
    }


@contextmanager
def explaining_failures(url: str) -> Iterator[None]:
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        hint = "Nothing was done. Check that `a2a-ledger serve` is running there."
        raise ConnectionFailed("unreachable", f"Cannot reach the ledger at {url}: {error!r}", hint) from error
    except httpx.RequestError as error:
        raise ConnectionFailed("no_answer", f"The ledger at {url} did not answer: {error!r}", MAYBE_DONE) from error


def document(response: httpx.Response) -> object:
    status = response.status_code
    try:
        body = response.json()
    except ValueError:
        body = None
    match body:
        case dict() if response.is_success:
            return body
        case {"refused": {"reason": reason, "message": message} as problem}:
            raise Refused(reason, message, problem.get("hint"), status, problem.get("details"))
        case {"error": {"reason": reason, "message": message} as problem}:
            raise ApiError(reason, message, problem.get("hint"), status, problem.get("details"))
    if status in (502, 503, 504):
        raise ConnectionFailed(
            "no_answer", f"A proxy answered for the ledger, with HTTP status {status}", MAYBE_DONE, status
        )
    hint = "Check that the URL is the console's, not the gateway's, and check any proxy before it."
    raise ApiError("unexpected_answer", f"The answer, with HTTP status {status}, is not a document", hint, status)
