#!/bin/sh
# Fuzzes the parsers under libFuzzer. Needs stable Rust and a C++ compiler.
#
#   tests/simulator/fuzz.sh [SECONDS [TARGET]...]    by default 600 seconds for each target
#
# The corpus, and any input that fails, are kept in target/fuzz/TARGET.
set -eu

# Cargo calls this script back to compile our own crates, so that their coverage alone steers the search.
case ${1:-} in *rustc)
    coverage=-Cllvm-args=-sanitizer-coverage
    exec "$@" -Copt-level=1 -Cpasses=sancov-module $coverage-level=4 $coverage-inline-8bit-counters \
        $coverage-pc-table $coverage-trace-compares
    ;;
esac

cd "$(dirname "$0")/../.."
seconds=${1:-600}
if [ $# -gt 1 ]; then
    shift
else
    set -- replies streams frameworks cards signatures gateway hosted console pushes spellings records packing deltas \
        recipes proofs bundles files
fi

# A compiler cache would not see the flags that are added above.
export RUSTC_WRAPPER=""
RUSTC_WORKSPACE_WRAPPER=$PWD/tests/simulator/fuzz.sh cargo build --profile simulation --target-dir target/fuzz \
    --package a2a-ledger-simulator --features libfuzzer --bin fuzz

for target in "$@"; do
    out=target/fuzz/$target
    mkdir -p "$out/corpus"
    FUZZ_TARGET=$target FUZZ_CORPUS=$out/corpus target/fuzz/simulation/fuzz "$out/corpus" -artifact_prefix="$out/" \
        -max_total_time="$seconds" -max_len=65536 -timeout=60 -print_final_stats=1
done
