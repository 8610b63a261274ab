"""Measures each peer against the stub agent, and prints one JSON line per peer. Linux only. Use run.sh."""

import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from rig import PEERS, Json, Rig, arguments, cpu_seconds, read_line

CRASH_CONVERSATIONS = 32


def throughput(
    peer: str, concurrency: int, seconds: float, warmup: float, empty: Json | None = None, trace: bool = False
) -> Json:
    with Rig(ARGS, peer, trace=trace) as rig:
        rig.start_server()
        rig.start_app(mode="load", concurrency=concurrency, seconds=seconds, warmup=warmup)
        read_line(rig.app)
        began, before, agent_before = time.time(), rig.usage(), cpu_seconds(rig.agent.pid)
        result = read_line(rig.app)
        ended, after, agent_after = time.time(), rig.usage(), cpu_seconds(rig.agent.pid)
        load, memory, stats = os.getloadavg()[0], rig.memory_mib(), rig.stats()
        (length, allocated), turns = rig.stop(), result["turns"]
        if not turns:
            return {"length": length, "allocated": allocated}
        if trace:
            syncs = [
                float(line.split()[1])
                for file in rig.dir.glob("trace*")
                for line in file.read_text().splitlines()
                if "sync(" in line
            ]
            return {"fsyncs_per_turn": round(sum(began <= at <= ended for at in syncs) / turns, 2)}
        assert empty
        assert stats["messages"] >= turns and stats["completed"] * 2 == stats["messages"] - stats["duplicates"], stats
        return {
            "turns_per_s": round(turns / result["seconds"], 1),
            "p50_turn_ms": round(result["p50_turn_ms"], 3),
            "cpu_ms_per_turn": round((after - before) * 1000 / turns, 3),
            "agent_cpu_ms_per_turn": round((agent_after - agent_before) * 1000 / turns, 3),
            "peak_rss_mib": sum(memory),
            "rss_app_server": memory,
            "stored_bytes_per_turn": round((length - empty["length"]) / stats["messages"]),
            "allocated_bytes_per_turn": round((allocated - empty["allocated"]) / stats["messages"]),
            "duplicates": stats["duplicates"],
            "load": round(load, 2),
        }


def crash(peer: str, trial: int, kill_server: bool) -> Json:
    """Kills mid-run, restarts at once, and asks for the same conversations again by id."""
    chance = random.Random(trial)
    with Rig(ARGS, peer, delay_ms=50) as rig:
        rig.start_server()
        rig.start_app(mode="crash", concurrency=CRASH_CONVERSATIONS)
        read_line(rig.app)
        deadline, target = time.monotonic() + 20, 16 + trial % 5 * 18  # of 128 messages
        while rig.stats()["messages"] < target:
            if time.monotonic() > deadline:
                raise TimeoutError("conversations did not start")
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.05))  # so that the kill is not tied to a message's arrival
        victims = [rig.app, rig.server] if kill_server and rig.server else [rig.app]
        for process in victims:
            os.kill(process.pid, signal.SIGKILL)
        at_kill = rig.stats()
        for process in victims:
            process.wait()

        restarted = time.monotonic()
        if kill_server:
            rig.start_server()
        rig.start_app(mode="crash", concurrency=CRASH_CONVERSATIONS, recovering=True)
        read_line(rig.app, 20)
        result = read_line(rig.app, 20)
        seconds, stats = time.monotonic() - restarted, rig.stats()
        rig.stop()
        assert stats["completed"] == CRASH_CONVERSATIONS * 2, stats
        return {
            "sent_at_kill": at_kill["messages"],
            "in_flight_at_kill": at_kill["inFlight"],
            "duplicates": stats["duplicates"],
            "refused_resends": stats["refusedResends"],
            "orphan_tasks": stats["tasks"] - stats["completed"],
            "escalations": result.get("escalations", 0),
            "recovery_s": round(seconds, 2),
            "load": round(os.getloadavg()[0], 2),
        }


def no_crash(peer: str) -> Json:
    """The crash test's control: the same conversations and timeouts, and no kill."""
    with Rig(ARGS, peer, delay_ms=50) as rig:
        rig.start_server()
        rig.start_app(mode="crash", concurrency=CRASH_CONVERSATIONS)
        read_line(rig.app)
        seconds, stats = read_line(rig.app, 20)["seconds"], rig.stats()
        rig.stop()
        return {"seconds": round(seconds, 2), "resends": stats["duplicates"] + stats["refusedResends"]}


def measure(peer: str) -> Json:
    out: Json = {"peer": peer, "options": {**PEERS[peer][2], **ARGS.options}}
    durable = not peer.startswith("bare")
    if "load" in ARGS.tests:
        empty = throughput(peer, 1, 0, 0)
        for concurrency in ARGS.concurrency:
            runs = [throughput(peer, concurrency, ARGS.seconds, ARGS.warmup, empty) for _ in range(ARGS.repeat)]
            runs.sort(key=lambda run: run["turns_per_s"])
            out[f"c{concurrency}"] = {**runs[len(runs) // 2], "all_turns_per_s": [run["turns_per_s"] for run in runs]}
    if "fsync" in ARGS.tests and durable and shutil.which("strace"):
        out["fsyncs_per_turn_c1"] = throughput(peer, 1, 2, 0.5, trace=True)["fsyncs_per_turn"]
    if "crash" in ARGS.tests and durable:
        out["no_crash"] = no_crash(peer)
        for kill_server in (False, True) if PEERS[peer][1] in ("temporal", "restate") else (False,):
            runs = [crash(peer, trial, kill_server) for trial in range(ARGS.crashes)]
            out["crash_app_and_server" if kill_server else "crash_app"] = {
                **{key: [run[key] for run in runs] for key in runs[0]},
                "median_recovery_s": statistics.median(run["recovery_s"] for run in runs),
            }
    return out


parser = arguments(__doc__)
parser.add_argument("--peers", nargs="+", default=[*PEERS, "storage"], choices=[*PEERS, "storage"])
parser.add_argument("--tests", nargs="+", default=["load", "fsync", "crash"], choices=["load", "fsync", "crash"])
parser.add_argument("--concurrency", nargs="+", type=int, default=[1, 256])
parser.add_argument("--seconds", type=float, default=5)
parser.add_argument("--warmup", type=float, default=3)
parser.add_argument("--repeat", type=int, default=3, help="the median run is reported")
parser.add_argument("--crashes", type=int, default=5)
ARGS = parser.parse_args()

failed = False
for name in ARGS.peers:
    try:
        if name == "storage":
            with tempfile.TemporaryDirectory(prefix="run-", dir=ARGS.data or ARGS.env) as scratch:
                line = json.loads(subprocess.check_output([ARGS.driver.with_name("storage-limit"), scratch]))
        else:
            line = measure(name)
    except Exception as error:
        line, failed = {"peer": name, "error": repr(error)}, True
    print(json.dumps(line), flush=True)
sys.exit(failed)
