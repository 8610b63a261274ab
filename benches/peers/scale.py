"""Measures how a2a-ledger's costs grow with its log, and prints one JSON line per size. Use run.sh --scale."""

import json
import statistics
import subprocess
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

from rig import Json, Rig, arguments, cpu_seconds, proc_field, read_line

TURNS_PER_CONVERSATION = 4
LANES = 256
PATIENCE = 3600
TOKEN = "a-token-for-the-benchmark"
REQUESTS = 200


def timed(*command: object) -> Json:
    """Runs a program to its end, and gives its time and peak memory."""
    start = time.perf_counter()
    # Through `time`, since a child of this process would inherit its peak.
    done = subprocess.run(["time", "-f", "%M", *map(str, command)], capture_output=True, check=True)
    return {"ms": round((time.perf_counter() - start) * 1000, 1), "peak_rss_mib": int(done.stderr.split()[-1]) // 1024}


def cli(rig: Rig, *words: object) -> list[object]:
    return [ARGS.driver.with_name("a2a-ledger"), "--json", "--ledger", rig.data / "ledger", *words]


def median_ms(rig: Rig, *words: object) -> float:
    return statistics.median(timed(*cli(rig, *words))["ms"] for _ in range(15))


def measure(turns: int) -> Json:
    conversations = turns // TURNS_PER_CONVERSATION
    with Rig(ARGS, "a2a-ledger") as rig:
        rig.start_app(mode="fill", concurrency=LANES, conversations=conversations, prefix="c")
        read_line(rig.app)
        read_line(rig.app, PATIENCE)
        opens: list[float] = []
        for _ in range(9):
            rig.kill(rig.app)
            # Each run fills the journal to another level before it is killed, and the next has to fold that.
            rig.start_app(mode="fill", concurrency=LANES, conversations=100 + 12 * len(opens), prefix=f"k{len(opens)}-")
            opens.append(read_line(rig.app)["open_ms"])
            read_line(rig.app)
        middle = f"c{conversations // 2}"
        beside_writer = median_ms(rig, "show", middle)
        rig.stop()

        shown = json.loads(subprocess.check_output(list(map(str, cli(rig, "show", middle)))))
        out: Json = {
            "turns": turns,
            "open_after_kill_ms": round(statistics.median(opens), 1),
            "show_ms": median_ms(rig, "show", middle),
            "show_beside_writer_ms": beside_writer,
            "find_ms": median_ms(rig, "find", shown["turns"][-1]["task_id"]),
            "stats_ms": median_ms(rig, "stats"),
            "stats_since_ms": median_ms(rig, "stats", "--since", "1d"),
            "stats_since_midway": timed(*cli(rig, "stats", "--since", shown["updated_at"])),
            "list_ms": median_ms(rig, "list", "--agent", "agent1", "--status", "done"),
            "who_knows_ms": median_ms(rig, "who-knows", "--fact", "reference", "--subject", f"subject-{middle}"),
            "read_floor": timed(ARGS.driver.with_name("read-floor"), rig.data / "ledger"),
            "verify": timed(*cli(rig, "verify")),
            "reindex": timed(*cli(rig, "reindex")),
        }
        rig.restart_agent()
        rig.start_app(mode="load", concurrency=LANES, seconds=5, warmup=1)
        read_line(rig.app)
        result = read_line(rig.app)
        return {**out, "turns_per_s": round(result["turns"] / result["seconds"])}


def idle(conversations: int) -> Json:
    with Rig(ARGS, "a2a-ledger") as rig:
        rig.start_app(mode="idle", concurrency=LANES, conversations=conversations)
        read_line(rig.app)
        read_line(rig.app, PATIENCE)
        return {"idle_conversations": conversations, "peak_rss_mib": sum(rig.memory_mib())}


def inbox(items: int) -> Json:
    """The service's processor time for each request, with so many items waiting."""
    with Rig(ARGS, "a2a-ledger") as rig:
        rig.start_app(mode="idle", concurrency=LANES, conversations=items)
        read_line(rig.app)
        read_line(rig.app, PATIENCE)
        rig.kill(rig.app)
        serve = cli(rig, "serve", "--listen", "127.0.0.1:0")
        service = rig.spawn(["env", f"A2A_LEDGER_TOKEN={TOKEN}", *serve], stdout=subprocess.PIPE)
        connection = HTTPConnection(urlsplit(read_line(service)["url"]).netloc, timeout=60)
        out: Json = {"inbox_items": items}
        for path in ["/api/v1/inbox", "/api/v1/inbox?agent=agent0&reason=question", "/", "/metrics", "/api/v1/stats"]:
            before = cpu_seconds(service.pid)
            for _ in range(REQUESTS):
                connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
                response = connection.getresponse()
                body = response.read()
                assert response.status == 200, body
                assert "inbox" not in path or json.loads(body)["total"] == items
            out[f"{path} ms"] = round((cpu_seconds(service.pid) - before) * 1000 / REQUESTS, 2)
        return {**out, "peak_rss_mib": proc_field(service.pid, "status", "VmHWM") // 1024}


parser = arguments(__doc__)
parser.add_argument("--turns", nargs="*", type=int, default=[100_000, 1_000_000])
parser.add_argument("--idle", nargs="*", type=int, default=[100_000])
parser.add_argument("--inbox", nargs="*", type=int, default=[2_000, 20_000])
ARGS = parser.parse_args()

for size in ARGS.idle:
    print(json.dumps(idle(size)), flush=True)
for size in ARGS.inbox:
    print(json.dumps(inbox(size)), flush=True)
for size in ARGS.turns:
    print(json.dumps(measure(size)), flush=True)
