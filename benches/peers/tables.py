"""Prints the harness's JSON lines, read from stdin, as the Markdown tables of docs/performance.md."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

NAMES = {
    "a2a-ledger": "a2a-ledger",
    "a2a-ledger-postgres": "a2a-ledger, PostgreSQL",
    "restate": "Restate",
    "dbos-postgres": "DBOS, PostgreSQL",
    "dbos-sqlite": "DBOS, SQLite",
    "langgraph": "LangGraph",
    "temporal": "Temporal, development server",
    "bare-node": "No durability, Node",
    "bare-rust": "No durability, Rust",
}
Runs = dict[str, dict[str, Any]]


def print_table(head: list[str], rows: Iterable[list[str]]) -> None:
    """Each row is printed as soon as it is made."""
    print(f"| {' | '.join(head)} |\n{'|---' * len(head)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def peers(runs: Runs) -> Iterator[list[str]]:
    for peer, name in NAMES.items():
        if loaded := runs.get(peer, {}).get("c256"):
            alone, crash = runs[peer].get("c1"), runs[peer].get("crash_app")
            yield [
                name,
                f"{loaded['turns_per_s']:,.0f}",
                f"{loaded['cpu_ms_per_turn']:.2f}",
                f"{alone['p50_turn_ms']:.2f}" if alone else "",
                str(loaded["peak_rss_mib"]),
                "" if peer.startswith("bare") else f"{loaded['allocated_bytes_per_turn']:,}",
                str(sum(crash["duplicates"])) if crash else "",
                f"{crash['median_recovery_s']:.2f}" if crash else "",
            ]


def targets(runs: Runs) -> Iterator[list[str]]:
    loaded = {peer: run["c256"] for peer, run in runs.items() if "c256" in run}
    ours = loaded.get("a2a-ledger")
    if not ours:
        return

    def row(target: str, result: str, is_met: bool) -> list[str]:
        return [target, result, "Met" if is_met else "Missed"]

    if "bare-rust" in loaded:
        share = ours["turns_per_s"] / loaded["bare-rust"]["turns_per_s"]
        yield row("70% of the Rust client with no durability", f"{share:.0%}", share >= 0.7)
    if "restate" in loaded:
        times = ours["turns_per_s"] / loaded["restate"]["turns_per_s"]
        yield row("3.5 times Restate", f"{times:.2f} times", times >= 3.5)
    stored = ours["allocated_bytes_per_turn"]
    yield row("1,200 bytes a turn", f"{stored / 1200:.0%} of that", stored <= 1200)
    yield row("Under 100 MiB", f"{ours['peak_rss_mib'] / 100:.0%} of that", ours["peak_rss_mib"] < 100)


def main() -> None:
    runs: Runs = {}
    for run in map(json.loads, sys.stdin):
        runs.setdefault(run["peer"], {}).update(run)
    head = ["", "Turns/s, 256 at once", "Processor ms a turn", "Median ms a turn, alone", "Peak MiB"]
    print_table([*head, "Bytes a turn on disk", "After a kill: duplicates", "Seconds to finish"], peers(runs))
    print_table(["Target", "Result", ""], targets(runs))


if __name__ == "__main__":
    main()
