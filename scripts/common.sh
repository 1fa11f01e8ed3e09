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

# install_once NAME RECIPE COMMAND...
# Runs `COMMAND... FOLDER` to fill $DEPS/NAME, unless it was filled before from the same RECIPE text.
# The stamp is written last, so an interrupted step starts again, from what it had downloaded.
install_once() {
  local name=$1 recipe=$2
  shift 2
  local folder=$DEPS/$name stamp=$DEPS/stamps/$name
  is_installed "$folder" "$stamp" "$recipe" && return
  mkdir -p "$DEPS/stamps"
  (
    flock 9
    is_installed "$folder" "$stamp" "$recipe" && exit
    say "installing $name in ${folder#"$ROOT/"}"
    rm -rf "$stamp" "$folder"
    "$@" "$folder" >&2
    printf '%s\n' "$recipe" >"$stamp"
  ) 9>"$DEPS/stamps/.$name.lock"
}

is_installed() { [[ -d $1 && -f $2 && $(<"$2") == "$3" ]]; }
