# shellcheck shell=bash
# Paths and messages for the scripts behind ./run.

# Resolved, so that checkouts can share one through a link: an environment holds its own path.
DEPS=$(realpath -m "$ROOT/.deps")

say() { printf 'run: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }
