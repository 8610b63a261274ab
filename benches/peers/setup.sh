#!/bin/sh
# Installs pinned versions of every peer into DIR. Usage: setup.sh DIR
# Needs Linux, python3 (3.11) and micromamba. PostgreSQL's server programs (found by
# pg_config, or in $PG_BIN), nginx and strace (to count fsyncs) come from the system.
set -eu
[ $# -eq 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
mkdir -p "$1"
dir=$(cd "$1" && pwd)

python3 -m venv "$dir/py"
"$dir/py/bin/pip" install --quiet --disable-pip-version-check \
    langgraph==1.3.6 langgraph-checkpoint==4.4.2 langgraph-checkpoint-sqlite==3.1.2 langchain-core==1.9.6 \
    dbos==3.9.0 SQLAlchemy==2.1.10 psycopg==3.3.11 temporalio==1.38.0 \
    aiohttp==3.14.5 urllib3==2.8.1 uvloop==0.24.0

# LiteLLM pins its own versions of much of the above.
python3 -m venv "$dir/litellm"
"$dir/litellm/bin/pip" install --quiet --disable-pip-version-check 'litellm[proxy]==1.108.22' a2a-sdk==1.4.1 httptools==0.9.0

micromamba create --quiet -y -p "$dir/temporal" -c conda-forge temporalio-cli=1.7.0
micromamba create --quiet -y -p "$dir/nodejs" -c conda-forge nodejs=22.22.3 # Restate's SDK fails on Node 20

# --ignore-scripts also keeps Restate's install-time usage report from running.
mkdir -p "$dir/node"
PATH="$dir/nodejs/bin:$PATH" npm install --prefix "$dir/node" --save-exact \
    --ignore-scripts --no-audit --no-fund --no-update-notifier \
    @restatedev/restate-server@1.8.1 @restatedev/restate-sdk@1.17.2
