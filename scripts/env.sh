# shellcheck shell=bash
# Sourced by every script: the pinned versions, and where the private tools live.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$ROOT"

pinned() { sed -n "s/^$1 = //p" pgrx.toml | tr -d '"[],'; }
say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

PG=${PG:-$(pinned default_major)}
[[ " $(pinned majors) " == *" $PG "* ]] || die "PG=$PG is not one of: $(pinned majors)"

# PostgreSQL refuses to run as root, so root's tools go where the postgres user can read them.
if ((EUID == 0)); then
    CACHE=${WEBHOOK_LEDGER_CACHE:-/var/cache/webhook-ledger}
    as_root() { "$@"; }
else
    CACHE=${WEBHOOK_LEDGER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/webhook-ledger}
    as_root() { sudo "$@"; }
fi

# A private copy of PostgreSQL, so that no build of ours replaces one that a real server has loaded.
export PG_BIN=$CACHE/pg$PG/bin
export PGRX_PG_CONFIG_PATH=$PG_BIN/pg_config PGRX_HOME=$CACHE/pgrx
export PATH=$CACHE/venv/bin:$CACHE/cargo/bin:$CACHE/promtool/usr/bin:$PATH:$HOME/.cargo/bin
# pgrx compiles inline functions from PostgreSQL's headers, whose error reports name their files.
[[ ${CFLAGS:-} == *-ffile-prefix-map=* ]] || export CFLAGS="${CFLAGS:-} -ffile-prefix-map=$CACHE/="
# With this set, pgrx adds a backtrace to every error, which takes far longer than the call did.
unset RUST_BACKTRACE
export PYTHONPATH=$ROOT/tests PYTHONDONTWRITEBYTECODE=1
# shellcheck disable=SC2034 # for the scripts that source this one
FEATURES=(--no-default-features --features "pg$PG")
