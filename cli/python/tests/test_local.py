import subprocess
import sys
from pathlib import Path

import pytest

import a2a_ledger
from a2a_ledger import StartFailed, local


def test_it_stops_after_an_error_and_keeps_its_ledger(flights: str, tmp_path: Path) -> None:
    with pytest.raises(KeyError), local(tmp_path, agents={"flights": flights}) as ledger:
        ledger.send("trip", "flights", "To Lisbon")
        raise KeyError
    with local(tmp_path, agents={"flights": flights}) as ledger:
        assert ledger.send("trip", "flights", "Berlin")["state"] == "completed"


def test_it_stops_when_its_program_is_killed(tmp_path: Path) -> None:
    program = """
import os, signal, sys, a2a_ledger
with a2a_ledger.local(sys.argv[1], agents={}) as ledger:
    ledger.open("trip")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    # The server shares the program's stderr, so this returns only when both have ended.
    source = Path(a2a_ledger.__file__).parents[1]
    killed = subprocess.run([sys.executable, "-c", program, tmp_path], cwd=source, stderr=subprocess.PIPE, timeout=60)
    assert killed.returncode == -9, killed.stderr
    with local(tmp_path, agents={}) as ledger:
        assert ledger.show("trip")["status"] == "open"


def test_a_bad_configuration_is_reported(tmp_path: Path) -> None:
    config = tmp_path / "bad.toml"
    config.write_text("[limits]\nturnz = 3\n")
    with pytest.raises(StartFailed, match="turnz") as raised, local(tmp_path / "ledger", config=config):
        pass
    assert raised.value.reason == "config"


@pytest.mark.parametrize(
    ("script", "timeout", "message"),
    [(None, 60, "there is no program"), ("exit 7", 60, "exited with 7"), ("exec sleep 600", 0.1, "in 0.1 seconds")],
)
def test_a_program_that_does_not_serve_is_reported(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, script: str | None, timeout: float, message: str
) -> None:
    program = tmp_path / "program"
    if script:
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
    monkeypatch.setenv("A2A_LEDGER_BIN", str(program))
    with pytest.raises(StartFailed, match=message), local(tmp_path / "ledger", agents={}, timeout=timeout):
        pass
