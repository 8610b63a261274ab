#!/bin/sh
# Runs the tests that need more than Rust, and lints the code that is not Rust. Needs Python 3.11+, Node 20+ and
# micromamba.
#
#   tests/external.sh [all]          install, lint and test
#   tests/external.sh install|lint
#   tests/external.sh prepare        the first half of `all`, which needs no build of ours
#   tests/external.sh suites         the second half
#   tests/external.sh model          the semantic feature, with the model that it downloads
#   tests/external.sh postgres       the tests of replicas, and the conformance suite on PostgreSQL
#   tests/external.sh python         the Python package's tests
#   tests/external.sh test [FILTER]  only the tests whose names contain FILTER
#
# Everything is installed into $A2A_LEDGER_EXTERNAL, by default target/external, and again only when its list changes.
# Chromium, nginx and Go are exceptions: they are the system's own.
set -eu
cd "$(dirname "$0")/.."
agents=$PWD/tests/agents
mkdir -p "${A2A_LEDGER_EXTERNAL:=target/external}"
A2A_LEDGER_EXTERNAL=$(cd "$A2A_LEDGER_EXTERNAL" && pwd)
export A2A_LEDGER_EXTERNAL
external=$A2A_LEDGER_EXTERNAL

frameworks='adk agno_os aws_strands langgraph_dev ms_agent pydanticai'

# Installs the list $2 under the name $1. A copy of the list, made last, marks an installation as complete.
install_python() {
    list=$2
    cmp -s "$list" "$external/$1/installed" && return
    echo "Installing $1"
    if [ "$1" = lint ]; then
        python3 -m venv "$external/$1"
        "$external/$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$list"
    else
        # uv, which comes with the linters, is many times quicker than pip.
        python3 -m venv --without-pip "$external/$1"
        "$external/lint/bin/uv" pip install --quiet --python "$external/$1/bin/python" --requirement "$list"
    fi
    cp "$list" "$external/$1/installed"
}

# Installs the packages of the directory $2 under the name $1.
install_node() {
    cmp -s "$2/package-lock.json" "$external/$1/installed" && return
    echo "Installing $1"
    mkdir -p "$external/$1"
    cp "$2/package.json" "$2/package-lock.json" "$external/$1"
    npm ci --prefix "$external/$1" --no-audit --no-fund --loglevel error
    cp "$2/package-lock.json" "$external/$1/installed"
}

# Only root on a system with apt gets packages installed, as in a fresh container. Anyone else is told $1.
install_debian() {
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "$1" >&2
        exit 1
    fi
    shift
    echo "Installing $*"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# $CHROMIUM, or one on the PATH.
find_chromium() {
    for name in "${CHROMIUM:-chromium}" chromium-browser google-chrome; do
        CHROMIUM=$(command -v "$name") && export CHROMIUM && return
    done
    install_debian "The console's test needs Chromium. Install it, or set CHROMIUM to its path." \
        chromium fonts-dejavu-core
    CHROMIUM=$(command -v chromium)
    export CHROMIUM
}

find_nginx() {
    PATH=$PATH:/usr/sbin
    command -v nginx >/dev/null || install_debian "The proxy's tests need nginx. Install it." nginx-light
}

# Go's packages for signed notes and transparency logs, as Debian has them.
find_go() {
    export GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE="$external/go"
    { command -v go >/dev/null && [ -d "$GOPATH/src/golang.org/x/mod/sumdb" ]; } ||
        install_debian "The proofs' tests need Go, and golang.org/x/mod under $GOPATH. Install them." \
            golang-go golang-golang-x-mod-dev
}

# Vault and MinIO, from conda-forge.
install_servers() {
    packages='vault minio-server'
    [ "$(cat "$external/servers/installed" 2>/dev/null)" != "$packages" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "The tests of Vault and S3 need micromamba, which is not on the PATH. See https://mamba.readthedocs.io." >&2
        exit 1
    fi
    echo "Installing $packages"
    rm -rf "$external/servers"
    # shellcheck disable=SC2086
    micromamba create --yes --quiet --prefix "$external/servers" --channel conda-forge $packages
    echo "$packages" >"$external/servers/installed"
}

install_all() {
    for name in lint auditor python-v1 python-v03 a2akit; do
        install_python "$name" "$agents/requirements-$name.txt"
    done
    for name in $frameworks; do
        install_python "$name" "$agents/frameworks/requirements-$name.txt"
    done
    install_python package cli/python/tests/requirements.txt
    install_node node "$agents"
    install_node browser tests/browser
    # Node looks for packages beside the script, so the scripts go to the packages.
    cp "$agents"/*.mjs "$agents/tsconfig.json" "$external/node"
}

# Each agent is checked against the SDK that it runs on.
check_types() {
    "$external/lint/bin/mypy" --strict --cache-dir "$external/$1/mypy" \
        --python-executable "$external/$1/bin/python" "$agents/$2"
}

lint() {
    "$external/lint/bin/ruff" format --no-cache --check .
    "$external/lint/bin/ruff" check --no-cache .
    check_types python-v1 python_v1.py
    check_types python-v1 python_client.py
    check_types python-v03 python_v03.py
    check_types python-v1 callers/sdk_v1.py
    check_types python-v03 callers/sdk_v03.py
    check_types adk callers/adk_remote.py
    check_types adk ../../docs/adk_guard.py
    check_types adk ../../docs/tutorial_agent.py
    check_types aws_strands callers/strands_remote.py
    check_types a2akit a2akit_agent.py
    for name in $frameworks; do
        check_types "$name" "frameworks/$name.py"
    done
    check_types auditor ../../docs/verify.py
    check_types package ../../cli/python
    check_types lint ../simulator/mutants/run.py
    python3 tests/simulator/mutants/run.py --check
    find_go
    if gofmt -d tests/tlog | grep .; then exit 1; fi
    go vet ./tests/tlog
    # The peers' own libraries are large, and are installed only to benchmark.
    "$external/lint/bin/mypy" --strict --cache-dir "$external/lint/mypy" --ignore-missing-imports \
        --allow-untyped-decorators --no-warn-return-any benches/peers
    cp benches/peers/*.mjs "$external/node"
    cargo fmt --check --manifest-path "$agents/rust_v1/Cargo.toml"
    (cd "$external/node" && node_modules/.bin/eslint ./*.mjs && node_modules/.bin/tsc)
    rm -f "$external"/browser/*.js "$external"/browser/*.mjs
    cp tests/browser/*.mjs tests/browser/tsconfig.json engine/src/console/pages/*.js "$external/browser"
    (cd "$external/browser" && node_modules/.bin/eslint ./*.mjs ./*.js && node_modules/.bin/tsc)
    find . -name target -prune -o -name node_modules -prune -o -name '*.sh' \
        -exec "$external/lint/bin/shellcheck" .ci/run {} +
}

start_cluster() {
    [ -z "${A2A_LEDGER_CLUSTER:-}" ] || return 0
    tests/postgres.sh install
    A2A_LEDGER_CLUSTER=$(mktemp -d)
    export A2A_LEDGER_CLUSTER
    trap 'tests/postgres.sh stop "$A2A_LEDGER_CLUSTER"; rm -rf "$A2A_LEDGER_CLUSTER"' EXIT
    trap 'exit 130' INT TERM
    tests/postgres.sh start "$A2A_LEDGER_CLUSTER"
}

# The conformance suite: the system tests that do not touch a ledger's files, again with every ledger in PostgreSQL.
conform() {
    start_cluster
    A2A_LEDGER_ON_POSTGRES=1 cargo test --locked --workspace --test system -- --test-threads 4 \
        --skip an_erased_person_is_unreadable \
        answerer:: authorization:: cancel:: checkpoints:: doubt:: erasure:: expiry:: facts:: files:: guard:: keys:: library:: parallel:: resolve:: \
        rude:: stops::
}

test_postgres() {
    start_cluster
    cargo test --locked --workspace --test system -- --ignored external_postgres
    conform
}

install_programs() {
    tests/postgres.sh install
    find_chromium
    find_nginx
    find_go
    go build -o "$external/tlog" ./tests/tlog
    install_servers
    cargo build --quiet --locked --manifest-path "$agents/rust_v1/Cargo.toml" --target-dir "$external/rust-v1"
}

run_tests() {
    install_programs
    start_cluster
    cargo test --locked --workspace --test system -- --ignored "$1"
}

program() {
    echo "$(cd "${CARGO_TARGET_DIR:-target}" && pwd)/debug/a2a-ledger"
}

# The feature changes many dependencies, so only the two packages that have it are built with it.
test_model() {
    set -- --locked --package a2a-ledger --package a2a-ledger-cli --features semantic
    # Naming an example resolves features as the library's tests do, so that they share this build.
    cargo build "$@" --bin a2a-ledger --example compare_questions
    # This test comes first, since it fetches the model.
    A2A_LEDGER_BIN=$(program) cargo test --locked --workspace --test system -- --ignored with_model::
    cargo test "$@" --lib -- --include-ignored semantic::
}

test_package() {
    cargo test --quiet --locked --workspace --test system --no-run # Builds the program, if the tests have not.
    A2A_LEDGER_BIN=$(program) "$external/package/bin/python" -B -m pytest --quiet -p no:cacheprovider cli/python
}

case ${1:-all} in
install) install_all ;;
lint) install_all; lint ;;
test) install_all; run_tests "${2:-external_}" ;;
model) test_model ;;
postgres) test_postgres ;;
python) install_all; test_package ;;
prepare) install_all; lint; install_programs ;;
suites) install_all; run_tests external_; conform; test_package; test_model ;;
all) install_all; lint; run_tests external_; conform; test_package; test_model ;;
*) echo "usage: tests/external.sh [all | install | lint | prepare | suites | model | postgres | python | test [FILTER]]" >&2; exit 2 ;;
esac
