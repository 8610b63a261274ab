#!/bin/sh
# A throwaway PostgreSQL cluster on loopback, for the tests.
#
#   tests/postgres.sh install     installs Debian's package, unless a server is installed
#   tests/postgres.sh start DIR   makes a cluster in the empty directory DIR, and notes its port in DIR/port
#   tests/postgres.sh crash DIR   stops it with no checkpoint, and starts it again
#   tests/postgres.sh stop DIR
#   tests/postgres.sh sql DIR STATEMENTS
#
# `postgres` needs no password. `guarded` has the password `open sesame`, and is let in only over TLS, for which
# DIR/ca.pem is the authority and `localhost` the name.
set -eu
dir=${2:-}

binaries() {
    for initdb in /usr/lib/postgresql/*/bin/initdb "$(command -v initdb || true)"; do
        [ -x "$initdb" ] && dirname "$initdb" && return
    done
}

# The server refuses to run as root.
server() {
    program=$(binaries)/$1
    shift
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$program" "$@"); else "$program" "$@"; fi
}

control() {
    server pg_ctl --silent --wait --timeout 120 --pgdata "$dir/data" --log "$dir/log" "$@"
}

sql() {
    "$(binaries)/psql" -XAtq -v ON_ERROR_STOP=1 -h 127.0.0.1 -p "$(cat "$dir/port")" -U postgres -c "$1"
}

install() {
    binaries >/dev/null && return
    echo "Installing postgresql"
    if [ "$(id -u)" = 0 ]; then set --; else set -- sudo; fi
    "$@" apt-get update --quiet
    "$@" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes postgresql openssl
}

certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "$@" 2>/dev/null
}

start() {
    certificate -subj /CN=authority -keyout "$dir/ca.key" -out "$dir/ca.pem"
    certificate -subj /CN=localhost -keyout "$dir/server.key" -out "$dir/server.pem" -CA "$dir/ca.pem" \
        -CAkey "$dir/ca.key" -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])' >"$dir/port"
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
}

case ${1:-} in
install) install ;;
start) start ;;
crash) control stop --mode immediate; control start ;;
stop) control stop --mode immediate ;;
sql) sql "$3" ;;
*) echo "usage: tests/postgres.sh install | start DIR | crash DIR | stop DIR | sql DIR STATEMENTS" >&2; exit 2 ;;
esac
