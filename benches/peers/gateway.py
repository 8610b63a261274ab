"""Measures the gateway beside nginx and LiteLLM, and prints Markdown tables. Use run.sh --gateway.

Each proxy has a worker for each core. nginx only forwards bytes, over connections that it keeps. LiteLLM runs its A2A
route with a master key and no database, and fetches the agent's card for each message. A time through a proxy includes
the Node client's own work. The library's has none of that, but includes opening and ending each conversation.
"""

import json
import os
import secrets
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from rig import Json, Rig, arguments, children, cpu_seconds, read_line
from tables import print_table

TOKEN = f"sk-{secrets.token_hex(16)}"
CORES = len(os.sched_getaffinity(0))
# LiteLLM would otherwise download each of these.
BUNDLED_FILES = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"]


@dataclass
class Figures:
    turns_per_s: float
    cpu_ms: float
    alone_ms: float


def start(rig: Rig, command: list[object], ready: str, workers: int = 1) -> None:
    """Returns when each worker has logged that it is ready."""
    rig.server = rig.spawn(command)
    deadline = time.monotonic() + 600
    while (rig.dir / "log").read_text(errors="replace").count(ready) < workers:
        if rig.server.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError("the proxy did not start")
        time.sleep(0.05)


def gateway(rig: Rig) -> str:
    (rig.dir / "a2a-ledger.toml").write_text(f'[agents.stub]\nurl = "http://127.0.0.1:{rig.agent_port}"\n')
    program = ["env", f"A2A_LEDGER_CLIENT_TOKEN={TOKEN}", ARGS.driver.with_name("a2a-ledger")]
    addresses = ["--listen", "127.0.0.1:0", "--gateway", f"127.0.0.1:{rig.ports['server']}"]
    start(rig, [*program, "--ledger", rig.data / "ledger", "serve", "--json", *addresses], '"gateway"')
    return "/agents/stub"


def nginx(rig: Rig) -> str:
    buffers = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (rig.dir / "nginx.conf").write_text(f"""
        daemon off;
        pid nginx.pid;
        error_log stderr notice;
        worker_processes {CORES};
        events {{ worker_connections 1024; }}
        http {{
            access_log off;
            {" ".join(f"{name}_temp_path {name};" for name in buffers)}
            upstream stub {{ server 127.0.0.1:{rig.agent_port}; keepalive 256; }}
            server {{
                listen 127.0.0.1:{rig.ports["server"]};
                location / {{ proxy_pass http://stub; proxy_http_version 1.1; proxy_set_header Connection ""; }}
            }}
        }}""")
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    start(rig, [program, "-e", "stderr", "-p", rig.dir, "-c", "nginx.conf"], "start worker process ", CORES)
    return "/"


def litellm(rig: Rig) -> str:
    card = {"name": "stub", "url": f"http://127.0.0.1:{rig.agent_port}", "protocolVersion": "1.0"}
    config = {"agents": [{"agent_name": "stub", "agent_card_params": card}], "general_settings": {"master_key": TOKEN}}
    (rig.dir / "litellm.yaml").write_text(json.dumps(config))
    settings = ["LITELLM_MODE=PRODUCTION", *(f"LITELLM_LOCAL_{name}=True" for name in BUNDLED_FILES)]
    options = ["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", rig.ports["server"], "--num_workers", CORES]
    start(rig, ["env", *settings, ARGS.env / "litellm/bin/litellm", *options], "Application startup complete", CORES)
    return "/a2a/stub"


# name: (title, the harness's workload, what starts the proxy and gives the agent's path there)
ROUTES: dict[str, tuple[str, str, Callable[[Rig], str] | None]] = {
    "gateway": ("a2a-ledger's gateway", "bare-node", gateway),
    "library": ("a2a-ledger as a library", "a2a-ledger", None),
    "litellm": ("LiteLLM, no durability", "bare-node", litellm),
    "nginx": ("nginx, no durability", "bare-node", nginx),
    "direct": ("The client with no proxy", "bare-node", None),
}


def load(rig: Rig, proxy: Json | None, concurrency: int, prefix: str) -> Json:
    """Processor time is the proxy's, if there is one."""

    def spent() -> float:
        root = (rig.server or rig.app).pid
        return sum(map(cpu_seconds, [root, *children(root)]))

    earlier = rig.stats()["messages"]
    job = {"concurrency": concurrency, "seconds": ARGS.seconds, "warmup": ARGS.warmup, "prefix": prefix}
    rig.start_app(mode="load", proxy=proxy, **job)
    read_line(rig.app, 120)
    before = spent()
    result = read_line(rig.app, 120)
    cpu_ms = (spent() - before) * 1000 / result["turns"]
    rig.app.communicate(timeout=30)
    # Every turn reached the agent once, and every task was finished.
    stats = rig.stats()
    assert stats["messages"] - earlier >= result["turns"], stats
    assert stats["completed"] * 2 == stats["messages"] and not stats["duplicates"], stats
    return {**result, "cpu_ms": cpu_ms}


def measure(name: str) -> Figures:
    _, workload, start_proxy = ROUTES[name]
    with Rig(ARGS, workload) as rig:
        proxy = {"port": rig.ports["server"], "path": start_proxy(rig), "token": TOKEN} if start_proxy else None
        alone = [load(rig, proxy, 1, f"alone{n}") for n in range(ARGS.repeat)]
        loaded = [load(rig, proxy, ARGS.concurrency, f"loaded{n}") for n in range(ARGS.repeat)]
    figures = Figures(
        turns_per_s=statistics.median(run["turns"] / run["seconds"] for run in loaded),
        cpu_ms=statistics.median(run["cpu_ms"] for run in loaded),
        alone_ms=statistics.median(run["p50_turn_ms"] for run in alone),
    )
    print(name, figures, file=sys.stderr)
    return figures


parser = arguments(__doc__)
parser.add_argument("--peers", nargs="+", default=[*ROUTES], choices=[*ROUTES])
parser.add_argument("--concurrency", type=int, default=64)
parser.add_argument("--seconds", type=float, default=1.5)
parser.add_argument("--warmup", type=float, default=0.75)
parser.add_argument("--repeat", type=int, default=3, help="the median is reported")
ARGS = parser.parse_args()

results = {name: measure(name) for name in ARGS.peers}
print_table(
    ["", f"Turns/s, {ARGS.concurrency} at once", "Processor ms a turn", "Median ms a turn, alone"],
    (
        [ROUTES[name][0], f"{it.turns_per_s:,.0f}", f"{it.cpu_ms:.2f}", f"{it.alone_ms:.2f}"]
        for name, it in results.items()
    ),
)
