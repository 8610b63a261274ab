"""Which conversation the running task is in, and which requests may be told."""

from contextvars import ContextVar
from dataclasses import dataclass, field

import httpx

CONVERSATION = "A2A-Ledger-Conversation"
SUBJECT = "A2A-Ledger-Subject"
SEQUENTIAL = "A2A-Ledger-Sequential"
# This leaves `Authorization` for credentials that the gateway passes on.
TOKEN = "A2A-Ledger-Token"


@dataclass(frozen=True)
class Scope:
    agents_url: httpx.URL
    headers: dict[str, str] = field(repr=False)


scopes: ContextVar[tuple[Scope, ...]] = ContextVar("a2a_ledger_scopes", default=())


def is_under(url: httpx.URL, base: httpx.URL) -> bool:
    same_origin = (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)
    return same_origin and url.raw_path.startswith(base.raw_path) and ".." not in url.path.split("/")


def headers_for(url: httpx.URL) -> dict[str, str]:
    """Those of the innermost scope whose gateway has this address. Any other address gets none."""
    return next((scope.headers for scope in reversed(scopes.get()) if is_under(url, scope.agents_url)), {})
