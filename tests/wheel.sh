#!/bin/sh
# Builds the Python wheel, unoptimised, installs it in a fresh environment outside the checkout, and runs the README's
# Python example there. Usage: wheel.sh [DIRECTORY OF pyproject.toml]
set -eu
repository=$(cd "$(dirname "$0")/.." && pwd)
sources=$(cd "${1:-$repository/cli/python}" && pwd)
scratch=$(mktemp -d)
agent=
trap 'if [ -n "$agent" ]; then kill "$agent"; fi; rm -rf "$scratch"' EXIT
cd "$scratch"
unset A2A_LEDGER_BIN PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1

python3 -m venv env
MATURIN_PEP517_ARGS='--profile dev' env/bin/pip wheel --verbose --no-deps "$sources"
env/bin/pip install --quiet --no-compile "$(echo ./*.whl)[a2a]"
test -f env/lib/python*/site-packages/a2a_ledger/py.typed

env/bin/a2a-ledger demo --agent flights --listen 127.0.0.1:0 >agent.out 2>&1 &
agent=$!
until url=$(grep -Eom1 'http://127.0.0.1:[0-9]+' agent.out); do
    kill -0 "$agent"
    sleep 0.1
done
# shellcheck disable=SC2016 # The backticks are Markdown's.
sed -n '/^```python/,/^```$/p' "$repository/README.md" | sed "/^\`\`\`/d; s|http://127.0.0.1:9001|$url|" >example.py
# With nothing on the PATH, the only program that it can run is the wheel's.
PATH=/nonexistent env/bin/python example.py >example.out
grep '^On record: Which city' example.out
env/bin/a2a-ledger verify
