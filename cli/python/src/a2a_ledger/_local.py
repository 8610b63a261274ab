import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from pathlib import Path

from ._client import Client
from ._errors import StartFailed
from ._gateway import Gateway

PROGRAM = "a2a-ledger"


class LocalLedger(Client):
    """A client of a ledger that `local` started. With `url` and `token`, an `AsyncClient` or a browser reaches it."""

    def __init__(self, url: str, token: str, gateway: Gateway) -> None:
        super().__init__(url, token)
        self.token = token
        self.gateway = gateway


@contextmanager
def local(
    ledger: str | os.PathLike[str],
    *,
    agents: Mapping[str, str] | None = None,
    config: str | os.PathLike[str] | None = None,
    timeout: float = 60,
) -> Iterator[LocalLedger]:
    """Runs the ledger in the directory `ledger`, with its gateway, on free loopback ports until the block ends.

    `agents` has each agent's URL by name. For any other setting, give the path of a `config` file instead. With
    neither, it reads ./a2a-ledger.toml. It has `timeout` seconds to start, and logs to stderr.

    The server also stops if this process is killed. Entering and leaving the block wait for it, so an async service
    does both at startup and shutdown. A2A_LEDGER_BIN names a program to run in place of the wheel's.
    """
    if agents is not None and config is not None:
        raise ValueError("Give agents or config, not both")
    operator_token = secrets.token_hex(16)
    gateway_token = secrets.token_hex(16)
    command = [find_program(), "serve", "--json", "--listen=127.0.0.1:0", "--gateway=127.0.0.1:0"]
    command.append(f"--ledger={os.fspath(ledger)}")
    with ExitStack() as stack:
        if agents is not None:
            config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "agents.toml")
            config.write_text(agents_as_toml(agents), encoding="utf-8")
        if config is not None:
            command.append(f"--config={os.fspath(config)}")
        # Entered first, so that it is left last: its read ends only once the server has spoken or stopped.
        reader = stack.enter_context(ThreadPoolExecutor(1))
        tokens = {"A2A_LEDGER_TOKEN": operator_token, "A2A_LEDGER_CLIENT_TOKEN": gateway_token}
        keeper = stack.enter_context(running(command, os.environ | tokens))
        try:
            url, gateway_url = reader.submit(read_addresses, keeper).result(timeout)
        except TimeoutError:
            hint = "Its log is on stderr. Another process may hold the ledger, or it may need a longer timeout."
            raise StartFailed("timeout", f"The ledger did not start in {timeout:g} seconds", hint) from None
        yield stack.enter_context(LocalLedger(url, operator_token, Gateway(gateway_url, gateway_token)))


def find_program() -> str:
    """The wheel's own program is found even if its environment is not on the PATH."""
    wanted = os.environ.get("A2A_LEDGER_BIN") or next(installed_programs(), PROGRAM)
    if found := shutil.which(wanted):
        return found
    hint = "Install this package's wheel, or set A2A_LEDGER_BIN to the program's path."
    raise StartFailed("no_program", f"The ledger did not start: there is no program {wanted}", hint)


def installed_programs() -> Iterator[str]:
    with suppress(metadata.PackageNotFoundError):
        files = metadata.files(PROGRAM) or []
        yield from (str(file.locate()) for file in files if file.name in (PROGRAM, f"{PROGRAM}.exe"))


def agents_as_toml(agents: Mapping[str, str]) -> str:
    def text(value: str) -> str:
        return json.dumps(value, ensure_ascii=False)

    return "".join(f"[agents.{text(name)}]\nurl = {text(url)}\n" for name, url in agents.items())


@contextmanager
def running(command: list[str], environment: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    # In a session of its own, Ctrl-C does not stop the server under a program that is still winding up.
    with subprocess.Popen(
        [sys.executable, "-I", "-S", Path(__file__).with_name("_keeper.py"), *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=environment,
        start_new_session=True,
    ) as keeper:
        try:
            yield keeper
        finally:
            assert keeper.stdin
            # Closing the pipe would not do, since a forked process may have it too.
            with suppress(OSError):
                keeper.stdin.write(b"\n")
            keeper.wait()


def read_addresses(keeper: subprocess.Popen[bytes]) -> tuple[str, str]:
    """A server that is ready prints one line. One that fails prints an error on several, and exits."""
    assert keeper.stdout
    printed = keeper.stdout.readline()
    match parsed(printed):
        case {"url": str(url), "gateway": str(gateway)}:
            return url, gateway
    match parsed(printed + keeper.stdout.read()):
        case {"error": {"reason": reason, "message": message} as problem}:
            raise StartFailed(reason, f"The ledger did not start: {message}", problem.get("hint"))
    raise StartFailed("exited", f"The ledger did not start: it exited with {keeper.wait()}", "Its log is on stderr.")


def parsed(printed: bytes) -> object:
    try:
        return json.loads(printed)
    except ValueError:
        return None
