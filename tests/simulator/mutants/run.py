#!/usr/bin/env python3
"""Shows that the simulator's checkers can fail, by putting the faults in mutants.toml into a copy of the engine.

The copy is in target/mutants. It has all the faults, each behind a switch, so it is built only once.
"""

import argparse
import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
COPY = ROOT / "target" / "mutants"
SWITCH = "A2A_LEDGER_MUTANT"


@dataclass
class Mutant:
    name: str
    checker: str
    file: str
    find: str
    replace: str
    every: int = 1

    def applied_to(self, source: str) -> str:
        count = source.count(self.find)
        if count != 1:
            sys.exit(f"{self.name}: {self.file} has its text {count} times, so update {HERE / 'mutants.toml'}")
        is_on = f'std::env::var_os("{SWITCH}").is_some_and(|name| name == "{self.name}")'
        return source.replace(self.find, self.replace.replace("MUTANT", is_on).replace("FOUND", self.find))


def mutated_files(mutants: list[Mutant]) -> dict[str, bytes]:
    sources = {mutant.file: (ROOT / mutant.file).read_text("utf-8") for mutant in mutants}
    for mutant in mutants:
        sources[mutant.file] = mutant.applied_to(sources[mutant.file])
    return {file: source.encode() for file, source in sources.items()}


def build(mutated: dict[str, bytes], profile: str) -> Path:
    """Brings the copy up to date, and gives its simulator."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for file in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if not (ROOT / file).is_file():
            continue
        content = mutated.get(file) or (ROOT / file).read_bytes()
        copy = COPY / file
        # Cargo compiles again whatever has a newer time.
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    cargo = ["cargo", "build", "--workspace", "--bin", "simulate", "--profile", profile, "--target-dir", "target"]
    if subprocess.run(cargo, cwd=COPY).returncode != 0:
        sys.exit("The mutated engine does not build.")
    return COPY / "target" / ("debug" if profile == "dev" else profile) / "simulate"


def breaches(simulator: Path, seed: int, switched_on: str) -> list[str]:
    """What the checkers found in one run. Each starts with the checker's name."""
    environment = {**os.environ, SWITCH: switched_on}
    run = subprocess.run([simulator, str(seed)], env=environment, capture_output=True, text=True, errors="replace")
    found = re.findall(rf"^seed {seed}: (.*)", run.stdout, re.MULTILINE)
    return found or ([] if run.returncode == 0 else ["a panic"])


def is_caught(simulator: Path, mutant: Mutant, tries: int) -> bool:
    """Whether the mutant's checker fails on a seed that passes with every switch off."""
    others: set[str] = set()
    for seed in range(0, tries * mutant.every, mutant.every):
        for breach in breaches(simulator, seed, mutant.name):
            if not breach.startswith(f"{mutant.checker}:"):
                others.add(breach.partition(":")[0])
            elif breaches(simulator, seed, switched_on=""):
                print(f"{mutant.name}: seed {seed} FAILS WITH NO MUTANT TOO", flush=True)
                return False
            else:
                print(f"{mutant.name}: caught on seed {seed} by {breach[:120]}", flush=True)
                return True
    print(f"{mutant.name}: NOT CAUGHT by {mutant.checker}; other failures: {', '.join(others) or 'none'}", flush=True)
    return False


def main() -> int:
    listed = tomllib.loads((HERE / "mutants.toml").read_text("utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the mutants to run; by default all")
    parser.add_argument("--seeds", type=int, default=3000, help="the most seeds to try for each (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many mutants to run at once")
    parser.add_argument("--profile", default="dev", help="Cargo's profile; `simulation` builds slower and runs faster")
    parser.add_argument("--check", action="store_true", help="only check that each mutant still fits its file")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(listed):
        parser.error(f"there is no mutant named {name}")

    mutants = [Mutant(name, **fields) for name, fields in listed.items()]
    mutated = mutated_files(mutants)
    if arguments.check:
        return 0
    simulator = build(mutated, arguments.profile)
    chosen = [mutant for mutant in mutants if mutant.name in (arguments.names or listed)]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        caught = sum(pool.map(lambda mutant: is_caught(simulator, mutant, arguments.seeds), chosen))
    print(f"{caught} of {len(chosen)} mutants were caught")
    return int(caught < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
