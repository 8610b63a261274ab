from typing import Any


class LedgerError(Exception):
    """Any failure. `reason` is a stable word, and `message` and `hint` are for people."""

    def __init__(
        self, reason: str, message: str, hint: str | None = None, status: int | None = None, details: object = None
    ) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.hint = hint
        self.status = status
        self.details: Any = details

    def __str__(self) -> str:
        return f"{self.message}\nHint: {self.hint}" if self.hint else self.message


class Refused(LedgerError):
    """One of the ledger's rules refused the command, such as the guard."""


class ApiError(LedgerError):
    """The server answered with any other failure, whose HTTP status is in `status`."""


class ConnectionFailed(LedgerError):
    """No answer came. Unless `reason` is `unreachable`, the command may have been done."""


class StartFailed(LedgerError):
    """A local ledger did not start."""
