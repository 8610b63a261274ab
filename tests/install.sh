#!/bin/sh
# Does what a new user does, in an empty directory, from the last commit.
#
#   tests/install.sh        installs the command from `cargo package` output and runs the demo, then tries the wheel
#   tests/install.sh all    also from a git URL, and by both routes builds the README's program and runs it twice
#
# Builds are unoptimised and share the repository's target directory, which keeps this to a few minutes.
set -eu
case ${1:-} in
'' | all) all=${1:-} ;;
*) echo "usage: tests/install.sh [all]" >&2; exit 2 ;;
esac
cd "$(dirname "$0")/.."
repository=$PWD
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$repository/target}"
commit=$(git rev-parse HEAD)
version=$(cargo pkgid --package a2a-ledger | sed 's/.*[#@]//')
libraries="a2a-ledger $(printf 'a2a-ledger-%s ' log projections rules spelling tls wire)"
# shellcheck disable=SC2086 # One word for each.
packages=$(printf -- '--package=%s ' $libraries a2a-ledger-cli)
scratch=$(mktemp -d)
export TMPDIR="$scratch"
# With the same profile, what the tests have built is used again.
profile=$(sed -n '/^\[profile.dev[].]/,/^$/p' Cargo.toml)
agent=
trap 'if [ -n "$agent" ]; then kill "$agent"; fi; forget_builds; rm -rf "$scratch"' EXIT

# Cargo can take one checkout's build of our crates for another's, so only those of the dependencies are shared.
forget_builds() {
    # shellcheck disable=SC2086
    (cd "$repository" && cargo clean --quiet $packages)
}

# Usage: try_command NAME PATCH INSTALL_ARGUMENTS...
try_command() {
    home=$scratch/$1 patch=$2
    shift 2
    forget_builds
    mkdir -p "$home/src" "$home/.cargo"
    cd "$home"
    printf '%s\n%s\n' "$patch" "$profile" >.cargo/config.toml
    cargo install --quiet --debug --root "$home" "$@"
    bin/a2a-ledger demo >demo.out
}

# Goes on where `try_command` stopped. $1 is the dependency on the library.
try_library() {
    bin/a2a-ledger demo --agent flights --listen 127.0.0.1:0 >agent.out 2>&1 &
    agent=$!
    until url=$(grep -Eom1 'http://127.0.0.1:[0-9]+' agent.out); do
        kill -0 "$agent"
        sleep 0.1
    done
    # shellcheck disable=SC2016 # The backticks are Markdown's.
    sed -n '/^```rust/,/^```$/p' "$repository/README.md" | sed "/^\`\`\`/d; s|http://127.0.0.1:9001|$url|" >src/main.rs
    cat >Cargo.toml <<EOF
[package]
name = "service"
edition = "2024"

[dependencies]
a2a-ledger = $1
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
EOF
    cp "$repository/Cargo.lock" .
    cargo run --quiet >first.out
    cargo run --quiet >second.out
    grep -q '^Completed' first.out
    cmp first.out second.out
    bin/a2a-ledger verify
    kill "$agent"
    agent=
}

# shellcheck disable=SC2086
cargo package --quiet --no-verify --allow-dirty $packages
for name in $libraries a2a-ledger-cli; do
    tar -xzf "$CARGO_TARGET_DIR/package/$name-$version.crate" -C "$scratch"
done

if [ -n "$all" ]; then
    try_command git "" --locked --git "file://$repository" --rev "$commit" a2a-ledger-cli
    try_library "{ git = \"file://$repository\", rev = \"$commit\" }"
fi

# The patch stands in for the registry that the packages would be published to.
patch="[patch.crates-io]
$(for name in $libraries; do echo "$name = { path = \"$scratch/$name-$version\" }"; done)"
try_command package "$patch" --config "$scratch/package/.cargo/config.toml" --path "$scratch/a2a-ledger-cli-$version"
if [ -n "$all" ]; then try_library "\"$version\""; fi

# With that route's sources and settings, and like it with no lock file, the wheel finds everything compiled.
sources=$scratch/a2a-ledger-cli-$version
cp -R "$scratch/package/.cargo" "$sources"
rm -f "$sources/Cargo.lock"
"$repository/tests/wheel.sh" "$sources/python"
echo "Every install works."
