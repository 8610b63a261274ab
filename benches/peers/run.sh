#!/bin/sh
# Prints one JSON line per peer. Usage: run.sh DIR [options]   (DIR as given to setup.sh)
# Run it from the repository's root, after `cargo build --release --workspace`.
#   run.sh DIR --help
#   run.sh DIR --peers restate --tests load --concurrency 1 64 256
#   run.sh DIR --scale   a2a-ledger alone, at 100,000 and 1,000,000 turns; needs GNU time
#   run.sh DIR --shapes  long conversations, a file and a token stream
#   run.sh DIR --gateway the gateway, beside nginx and LiteLLM
set -eu
[ $# -ge 1 ] || { echo "usage: $0 DIR [options]" >&2; exit 2; }
dir=$1 script=harness.py
shift
case "${1:-}" in
--scale | --shapes | --gateway) script=${1#--}.py && shift ;;
esac
exec "$(cd "$dir" && pwd)/py/bin/python" -B "$(dirname "$0")/$script" "$dir" "$@"
