"""Prints the JSON lines of harness.py and scale.py, read from stdin, as the Markdown tables of docs/performance.md."""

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
# For each kind of line from scale.py: the key of its size, that size's unit, and its figures.
SCALES = {
    "turns": (
        "turns",
        {
            "open_after_kill_ms": "Opening after a kill, ms",
            "show_ms": "`show`, ms",
            "show_beside_writer_ms": "`show` beside a writer, ms",
            "find_ms": "`find`, ms",
            "list_ms": "`list` by agent and status, ms",
            "stats_ms": "`stats`, ms",
            "stats_since_ms": "`stats` of the last day, ms",
            "stats_since_midway": "`stats` from the middle of the load",
            "who_knows_ms": "`who-knows --subject`, ms",
            "turns_per_s": "Turns/s",
            "read_floor": "Only reading, hashing and unsealing every record",
            "verify": "`verify`",
            "reindex": "`reindex`",
        },
    ),
    "inbox_items": (
        "waiting",
        {
            "/api/v1/inbox ms": "A page of the inbox, processor ms",
            "/api/v1/inbox?agent=agent0&reason=question ms": "The same, by agent and reason",
            "/ ms": "The home page",
            "/metrics ms": "A scrape of `/metrics`",
            "/api/v1/stats ms": "`stats` through the API",
            "peak_rss_mib": "Peak MiB",
        },
    ),
    "idle_conversations": ("idle open conversations", {"peak_rss_mib": "Peak MiB"}),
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


def by_size(sizes: list[dict[str, Any]], size: str, unit: str, names: dict[str, str]) -> None:
    """A column for each size, and a row for each figure."""

    def cell(figure: float | dict[str, float]) -> str:
        if isinstance(figure, dict):
            return f"{figure['ms'] / 1000:,.2f} s, {figure['peak_rss_mib']} MiB"
        return f"{figure:,}"

    rows = ([name, *(cell(line[key]) for line in sizes)] for key, name in names.items())
    print_table(["", *(f"{line[size]:,} {unit}" for line in sizes)], rows)


def main() -> None:
    lines = [json.loads(line) for line in sys.stdin]
    runs: Runs = {}
    for run in lines:
        if "peer" in run:
            runs.setdefault(run["peer"], {}).update(run)
    if runs:
        head = ["", "Turns/s, 256 at once", "Processor ms a turn", "Median ms a turn, alone", "Peak MiB"]
        print_table([*head, "Bytes a turn on disk", "After a kill: duplicates", "Seconds to finish"], peers(runs))
    for size, (unit, names) in SCALES.items():
        if sizes := [line for line in lines if size in line]:
            by_size(sizes, size, unit, names)


if __name__ == "__main__":
    main()
