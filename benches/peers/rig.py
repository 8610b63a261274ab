"""Starts the stub agent and one peer's processes on 127.0.0.1, and reads their use of the machine from /proc."""

import argparse
import glob
import json
import os
import platform
import secrets
import select
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import IO, Any, Self

Json = dict[str, Any]
Process = subprocess.Popen[bytes]

KIT = Path(__file__).resolve().parent
PEERS: dict[str, tuple[str, str | None, Json]] = {  # name: (script, server, job options)
    "a2a-ledger": ("bench-driver", None, {}),
    "a2a-ledger-postgres": ("bench-driver", "postgres", {"postgres": True}),
    "bare-rust": ("bare-client", None, {}),
    "bare-node": ("peer_bare.mjs", None, {}),
    "langgraph": ("peer_langgraph.py", None, {}),
    "dbos-sqlite": ("peer_dbos.py", None, {}),
    "dbos-postgres": ("peer_dbos.py", "postgres", {"postgres": True}),
    "temporal": ("peer_temporal.py", "temporal", {}),
    "restate": ("peer_restate.mjs", "restate", {}),
}
# Children get a clean environment: no proxies, API keys or tracing settings leak in.
ENV = {
    "PATH": os.environ["PATH"],
    "PYTHONDONTWRITEBYTECODE": "1",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "TEMPORAL_VERSION_CHECK_DISABLED": "true",
    "RESTATE_LOGGING": "ERROR",
    "NODE_ENV": "production",
    "A2A_LEDGER_TOKEN": secrets.token_hex(16),
}


def arguments(description: str | None) -> argparse.ArgumentParser:
    """The options that a Rig needs."""

    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("env", type=path, help="the directory given to setup.sh")
    parser.add_argument("--data", type=path, help="a directory on the disk to measure (default: env)")
    parser.add_argument(
        "--driver",
        type=path,
        default="target/release/bench-driver",
        help="a2a-ledger's workload; the other Rust programs are taken from beside it",
    )
    parser.add_argument(
        "--options",
        type=json.loads,
        default={},
        help="JSON; keys: style (sync, async), pool, wal, pragmas, partitions, query_first, on_doubt",
    )
    return parser


def free_ports(*names: str) -> dict[str, int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in names]
    ports = {name: s.getsockname()[1] for name, s in zip(names, sockets, strict=True)}
    for s in sockets:
        s.close()
    return ports


def read_line(process: Process, timeout: float = 45) -> Json:
    assert process.stdout
    if not select.select([process.stdout], [], [], timeout)[0]:
        raise TimeoutError("no answer in time")
    line = process.stdout.readline()
    if not line:
        raise RuntimeError("process ended early")
    return json.loads(line)


def children(pid: int) -> list[int]:
    found = []
    for stat in glob.glob("/proc/[0-9]*/stat"):
        try:
            if int(Path(stat).read_text().rsplit(")", 1)[1].split()[1]) == pid:
                found.append(int(stat.split("/")[2]))
        except OSError:
            pass
    return found


def proc_field(pid: int, file: str, key: str) -> int:
    try:
        lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(key))
    except (OSError, StopIteration):
        return 0


def cpu_seconds(pid: int) -> float:
    """With that of its children that have ended. Its own is read from its clock, since /proc counts only ticks."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
        own = time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid gives
    except OSError:
        return 0
    return own + sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")


class Rig:
    """A fresh data directory, a fresh stub agent, and one peer's processes."""

    app: Process

    def __init__(
        self, args: argparse.Namespace, peer: str, delay_ms: int = 0, trace: bool = False, shape: str = ""
    ) -> None:
        self.args, self.node = args, args.env / "nodejs/bin/node"
        self.script, self.server_kind, options = PEERS[peer]
        self.options = {**options, **self.args.options}
        self.delay_ms, self.trace, self.shape = delay_ms, trace, shape
        self.server: Process | None = None
        self.started: list[Process] = []

    def __enter__(self) -> Self:
        self.dir = Path(tempfile.mkdtemp(prefix="run-", dir=self.args.data or self.args.env))
        self.dir.chmod(0o755)
        self.data = self.dir / "data"
        self.data.mkdir()
        self.log = (self.dir / "log").open("ab")
        self.start_agent()
        self.ports = free_ports("server", "admin", "node", "app")
        return self

    def start_agent(self) -> None:
        self.agent = self.spawn(
            [self.node, KIT / "stub-agent.mjs", "--delay-ms", self.delay_ms, "--shape", self.shape],
            stdout=subprocess.PIPE,
        )
        self.agent_port = read_line(self.agent)["port"]
        self.agent_http = HTTPConnection("127.0.0.1", self.agent_port, timeout=10)

    def restart_agent(self) -> None:
        """The stub slows down as its memory fills."""
        self.kill(self.agent)
        self.start_agent()

    def __exit__(self, failure: object, *_: object) -> None:
        for process in reversed(self.started):
            self.kill(process)
        self.log.close()
        if failure:
            print((self.dir / "log").read_text(errors="replace")[-3000:], file=sys.stderr)
        shutil.rmtree(self.dir)

    def spawn(self, command: Sequence[object], traced: bool = False, stdout: int | IO[bytes] | None = None) -> Process:
        if traced and self.trace:
            command = [
                "strace",
                "-f",
                "--seccomp-bpf",
                "-ttt",
                "-e",
                "trace=fsync,fdatasync",
                "-o",
                self.dir / f"trace{len(self.started)}",
                *command,
            ]
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
            env={**ENV, "HOME": str(self.dir)},
            cwd=self.dir,
            start_new_session=True,
            stdout=stdout or self.log,
        )
        self.started.append(process)
        return process

    @staticmethod
    def kill(process: Process) -> None:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # the process group that spawn() made
            process.wait()

    def stats(self) -> Json:
        self.agent_http.request("GET", "/stats")
        return json.load(self.agent_http.getresponse())

    def start_server(self) -> None:
        if self.server_kind:
            self.server = self.spawn(getattr(self, self.server_kind)(), traced=True)
        if self.server_kind == "postgres":
            for _ in range(200):
                if not subprocess.call(
                    [
                        self.pg_bin / "pg_isready",
                        "-q",
                        "-h",
                        "127.0.0.1",
                        "-U",
                        "bench",
                        "-d",
                        "postgres",
                        "-p",
                        str(self.ports["server"]),
                    ]
                ):
                    break
                time.sleep(0.05)

    def postgres(self) -> list[object]:
        """Stock settings: fsync=on, synchronous_commit=on."""
        self.pg_bin = Path(
            os.environ.get("PG_BIN") or subprocess.check_output(["pg_config", "--bindir"], text=True).strip()
        )
        as_user: list[str] = []
        if os.geteuid() == 0:  # PostgreSQL does not run as root
            shutil.chown(self.data, "postgres")
            as_user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        if not (self.data / "base").exists():
            self.spawn(
                [*as_user, self.pg_bin / "initdb", "-D", self.data, "-U", "bench", "-A", "trust", "-E", "UTF8"]
            ).wait()
        return [
            *as_user,
            self.pg_bin / "postgres",
            "-D",
            self.data,
            "-h",
            "127.0.0.1",
            "-p",
            self.ports["server"],
            "-k",
            "",
        ]

    def temporal(self) -> list[object]:
        command = [
            self.args.env / "temporal/bin/temporal",
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            self.ports["server"],
            "--db-filename",
            self.data / "temporal.db",
            "--log-level",
            "error",
        ]
        for pragma in self.options.get("pragmas", ["journal_mode=WAL", "synchronous=FULL"]):
            command += ["--sqlite-pragma", pragma]
        for setting in (
            "frontend.enableServerVersionCheck=false",
            "system.enableActivityEagerExecution=true",
            "system.enableEagerWorkflowStart=true",
            "matching.numTaskqueueReadPartitions=1",
            "matching.numTaskqueueWritePartitions=1",
        ):
            command += ["--dynamic-config-value", setting]
        return command

    def restate(self) -> list[object]:
        """The log's WAL fsync is on by default (rocksdb-disable-wal-fsync = false).

        One partition was faster on two cores than the default of 24.
        """

        def listen(name: str) -> str:
            address = f"127.0.0.1:{self.ports[name]}"
            return f'bind-address = "{address}"\nadvertised-address = "http://{address}/"'

        (self.dir / "restate.toml").write_text(
            "\n".join(
                [
                    f'base-dir = "{self.data}"',
                    'node-name = "bench"',
                    "disable-telemetry = true",
                    'log-filter = "warn"',
                    f"default-num-partitions = {self.options.get('partitions', 1)}",
                    'listen-mode = "tcp"',
                    'bind-ip = "127.0.0.1"',
                    'advertised-host = "127.0.0.1"',
                    listen("node"),
                    "[admin]",
                    "disable-web-ui = true",
                    listen("admin"),
                    "[ingress]",
                    listen("server"),
                    "",
                ]
            )
        )
        arch = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
        return [
            self.args.env / f"node/node_modules/@restatedev/restate-server-linux-{arch}/bin/restate-server",
            "--no-logo",
            "--config-file",
            self.dir / "restate.toml",
        ]

    def start_app(self, **job: object) -> None:
        job = {
            **self.options,
            **job,
            "agent_port": self.agent_port,
            "ports": self.ports,
            "data_dir": str(self.data),
            "env_dir": str(self.args.env),
        }
        runtime = {".mjs": self.node, ".py": sys.executable}.get(Path(self.script).suffix)
        binary = self.args.driver if self.script == "bench-driver" else self.args.driver.with_name(self.script)
        program = [runtime, KIT / self.script] if runtime else [binary]
        self.app = self.spawn([*program, json.dumps(job)], traced=True, stdout=subprocess.PIPE)

    def roots(self) -> list[int]:
        return [process.pid for process in (self.app, self.server) if process]

    def usage(self) -> float:
        return sum(cpu_seconds(pid) for root in self.roots() for pid in (root, *children(root)))

    def memory_mib(self) -> list[int]:
        """Peak RSS of the app and of the server; a server's child processes add their PSS."""
        return [
            round(
                (
                    proc_field(root, "status", "VmHWM")
                    + sum(proc_field(pid, "smaps_rollup", "Pss:") for pid in children(root))
                )
                / 1024
            )
            for root in self.roots()
        ]

    def stop(self) -> tuple[int, int]:
        """Shuts down cleanly; returns the files' length and disk use, without PostgreSQL's recycled WAL."""
        assert self.app.stdin
        self.app.stdin.close()
        if self.shape:  # then the app is a server
            self.app.terminate()
        self.app.wait(30)
        if self.server:
            os.kill(children(self.server.pid)[0] if self.trace else self.server.pid, signal.SIGINT)
            self.server.wait(30)
        files = [f for f in self.data.rglob("*") if f.is_file() and "pg_wal" not in f.parts]
        for file in files:
            if file.name.endswith(".db-wal"):  # fold a leftover SQLite WAL into its database
                db = sqlite3.connect(str(file)[:-4])
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                db.close()
        sizes = [f.stat() for f in files if f.exists()]
        return sum(size.st_size for size in sizes), sum(size.st_blocks * 512 for size in sizes)
