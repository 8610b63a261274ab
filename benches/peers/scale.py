"""Measures how a2a-ledger's costs grow with its log, and prints one JSON line per size. Use run.sh --scale."""

import json
import statistics
import subprocess
import time

from rig import Json, Rig, arguments, read_line

TURNS_PER_CONVERSATION = 4
LANES = 256
PATIENCE = 3600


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


parser = arguments(__doc__)
parser.add_argument("--turns", nargs="*", type=int, default=[100_000, 1_000_000])
parser.add_argument("--idle", nargs="*", type=int, default=[100_000])
ARGS = parser.parse_args()

for size in ARGS.idle:
    print(json.dumps(idle(size)), flush=True)
for size in ARGS.turns:
    print(json.dumps(measure(size)), flush=True)
