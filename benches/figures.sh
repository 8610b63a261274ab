#!/bin/sh
# Measures, and writes the tables into docs/performance.md. Usage: figures.sh DIR [peers] [gateway] [postgres] [shapes] [scale]
# DIR is as given to peers/setup.sh. Run it from the repository's root, after `cargo build --release --workspace`.
set -eu
[ $# -ge 1 ] || { echo "usage: $0 DIR [peers] [gateway] [postgres] [shapes] [scale]" >&2; exit 2; }
dir=$1 page=docs/performance.md
shift
[ $# -ge 1 ] || set -- peers gateway postgres shapes scale
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

run() {
    benches/peers/run.sh "$dir" "$@"
}

peers() {
    run --peers a2a-ledger bare-rust restate --tests load --seconds 2 --warmup 1.5 --repeat 3 >"$work/lines"
    run --peers a2a-ledger-postgres dbos-postgres dbos-sqlite langgraph temporal bare-node \
        --tests load --seconds 2 --warmup 1 --repeat 1 >>"$work/lines"
    run --peers a2a-ledger a2a-ledger-postgres restate dbos-postgres dbos-sqlite langgraph temporal \
        --tests crash --crashes 1 >>"$work/lines"
    python3 -B benches/peers/chart.py <"$work/lines" >docs/performance.svg
    python3 -B benches/peers/tables.py <"$work/lines"
}

scale() {
    run --scale >"$work/lines"
    python3 -B benches/peers/tables.py <"$work/lines"
}

for part; do
    case $part in
    peers) peers ;;
    gateway) run --gateway ;;
    postgres) benches/postgres.sh ;;
    shapes) run --shapes ;;
    scale) scale ;;
    *) echo "$0: no part is named $part" >&2 && exit 2 ;;
    esac >"$work/printed"
    cat "$work/printed"
    awk -v start="<!-- $part -->" -v printed="$work/printed" '
        /^<!-- end -->$/ { replacing = 0 }
        !replacing { print }
        $0 == start {
            replacing = 1
            print ""
            while ((getline line <printed) > 0) if (line ~ /^\|/ || (line == "" && last ~ /^\|/)) { print line; last = line }
            if (last != "") print ""
        }' "$page" >"$work/page"
    cat "$work/page" >"$page"
done
