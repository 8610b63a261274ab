#!/bin/sh
# A throwaway PostgreSQL cluster on loopback, with PgBouncer before it, for the tests.
#
#   tests/postgres.sh install     installs Debian's packages, unless both are installed
#   tests/postgres.sh start DIR   makes a cluster in the empty directory DIR, and notes its port in DIR/port
#   tests/postgres.sh crash DIR   stops it with no checkpoint, and starts it again
#   tests/postgres.sh halt DIR    the first half of that, and `resume DIR` the second
#   tests/postgres.sh stop DIR
#   tests/postgres.sh sql DIR STATEMENTS
#   tests/postgres.sh dump DIR    prints the database as SQL
#   tests/postgres.sh pooled DIR POOL STATEMENTS
#
# `postgres` needs no password. `guarded` has the password `open sesame`, and is let in only over TLS, for which
# DIR/ca.pem is the authority and `localhost` the name.
#
# PgBouncer is in transaction mode, on the port in DIR/pooler. Its pools are `postgres`, `three_sessions` and `one_session`.
set -eu
dir=${2:-}
PATH=$PATH:/usr/sbin

binaries() {
    for initdb in /usr/lib/postgresql/*/bin/initdb "$(command -v initdb || true)"; do
        [ -x "$initdb" ] && dirname "$initdb" && return
    done
}

# Neither program runs as root.
unprivileged() {
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

server() {
    program=$(binaries)/$1
    shift
    unprivileged "$program" "$@"
}

control() {
    server pg_ctl --silent --wait --timeout 120 --pgdata "$dir/data" --log "$dir/log" "$@"
}

# Takes the file that has the port, the database and the statements.
query() {
    "$(binaries)/psql" -XAtq -v ON_ERROR_STOP=1 -h 127.0.0.1 -p "$(cat "$dir/$1")" -U postgres -d "$2" -c "$3"
}

sql() {
    query port postgres "$1"
}

install() {
    binaries >/dev/null && command -v pgbouncer >/dev/null && return
    echo "Installing postgresql and pgbouncer"
    if [ "$(id -u)" = 0 ]; then set --; else set -- sudo; fi
    "$@" apt-get update --quiet
    "$@" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes postgresql pgbouncer openssl
}

certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "$@" 2>/dev/null
}

# Its \restrict lines are left out, since an older psql does not know them.
dump() {
    server pg_dump --host 127.0.0.1 --port "$(cat "$dir/port")" --username postgres --no-owner postgres >"$dir/dump.sql"
    grep -Ev '^\\(un)?restrict ' "$dir/dump.sql"
}

# It is below the range that the system picks from, so that no test takes it while the server is down.
free_port() {
    for port in $(python3 -c 'import random; print(*random.sample(range(10000, 20000), 100))'); do
        python3 -c "import socket; socket.create_server(('127.0.0.1', $port))" 2>/dev/null && echo "$port" && return
    done
    return 1
}

start_pooler() {
    free_port >"$dir/pooler"
    echo '"postgres" ""' >"$dir/users"
    database="host=127.0.0.1 port=$(cat "$dir/port") dbname=postgres"
    cat >"$dir/pgbouncer.ini" <<END
[databases]
postgres = $database
three_sessions = $database pool_size=3
one_session = $database pool_size=1
[pgbouncer]
pool_mode = transaction
listen_addr = 127.0.0.1
listen_port = $(cat "$dir/pooler")
unix_socket_dir =
max_client_conn = 500
auth_type = trust
auth_file = $dir/users
logfile = $dir/pooler.log
pidfile = $dir/pooler.pid
END
    unprivileged pgbouncer --daemon --quiet "$dir/pgbouncer.ini"
    for _ in $(seq 600); do
        query pooler postgres "" 2>/dev/null && return
        sleep 0.1
    done
    cat "$dir/pooler.log" >&2
    exit 1
}

stop() {
    [ ! -f "$dir/pooler.pid" ] || kill "$(cat "$dir/pooler.pid")" || true
    control stop --mode immediate
}

start() {
    certificate -subj /CN=authority -keyout "$dir/ca.key" -out "$dir/ca.pem"
    certificate -subj /CN=localhost -keyout "$dir/server.key" -out "$dir/server.pem" -CA "$dir/ca.pem" \
        -CAkey "$dir/ca.key" -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
    free_port >"$dir/port"
    [ "$(id -u)" != 0 ] || chown -R postgres "$dir"
    server initdb --no-sync --auth trust --username postgres --pgdata "$dir/data" >/dev/null
    cat >>"$dir/data/postgresql.conf" <<END
listen_addresses = '127.0.0.1'
port = $(cat "$dir/port")
unix_socket_directories = ''
max_connections = 300
ssl = on
ssl_cert_file = '$dir/server.pem'
ssl_key_file = '$dir/server.key'
END
    cat >"$dir/data/pg_hba.conf" <<END
host all postgres 127.0.0.1/32 trust
hostssl all guarded 127.0.0.1/32 scram-sha-256
END
    control start
    sql "CREATE ROLE guarded LOGIN PASSWORD 'open sesame'; GRANT CREATE ON DATABASE postgres TO guarded"
    start_pooler
}

case ${1:-} in
install) install ;;
start) start ;;
crash) control stop --mode immediate; control start ;;
halt) control stop --mode immediate ;;
resume) control start ;;
stop) stop ;;
pooled) query pooler "$3" "$4" ;;
sql) sql "$3" ;;
dump) dump ;;
*) echo "usage: see the top of tests/postgres.sh" >&2; exit 2 ;;
esac
