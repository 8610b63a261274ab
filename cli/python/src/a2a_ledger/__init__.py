"""A durable, auditable ledger for conversations with A2A agents.

A wheel from `pip wheel` is for the system that built it. `maturin build --release` tags one for all the Linux systems
that can run it.
"""

from . import documents
from ._client import AsyncClient, Client
from ._errors import ApiError, ConnectionFailed, LedgerError, Refused, StartFailed
from ._gateway import Gateway
from ._local import LocalLedger, local

__all__ = [
    "ApiError",
    "AsyncClient",
    "Client",
    "ConnectionFailed",
    "Gateway",
    "LedgerError",
    "LocalLedger",
    "Refused",
    "StartFailed",
    "documents",
    "local",
]
