#!/bin/sh
# Measures a ledger on a distant PostgreSQL, in about two minutes. It needs node, and what tests/postgres.sh installs.
#
#   cargo build --release --bin distant-postgres && benches/postgres.sh [PROGRAM [SECONDS]]
#
# PROGRAM is target/release/distant-postgres, and SECONDS is the length of each run under load.
set -eu
root=$(dirname "$0")/..
cluster=$(mktemp -d)
agent=
trap '[ -z "$agent" ] || kill "$agent"; "$root/tests/postgres.sh" stop "$cluster"; rm -rf "$cluster"' EXIT
trap 'exit 130' INT TERM
"$root/tests/postgres.sh" start "$cluster"
mkfifo "$cluster/agent"
node "$root/benches/peers/stub-agent.mjs" >"$cluster/agent" &
agent=$!
read -r listening <"$cluster/agent"
"${1:-$root/target/release/distant-postgres}" "$(cat "$cluster/port")" "$(echo "$listening" | tr -cd 0-9)" "${2:-3}"
