#!/usr/bin/env bash
# check.sh NAME: uses the build as a project outside the checkout would. CMakeLists.txt sets the
# variables.
set -euo pipefail

HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
ROOT=${HERE%/tests/package}
BUILD=$FIRESTEEL_BUILD_DIR
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
TREE="$WORK/moved tree"
unset CMAKE_PREFIX_PATH FIRESTEEL_XLA_PLUGIN

DEVICE=xla
[[ ${FIRESTEEL_TEST_NO_XLA:-} ]] && DEVICE=cpu

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

skip() {
  echo "skipped: $*"
  exit 77
}

install_and_move() {
  "$CMAKE" --install "$BUILD" --prefix "$WORK/installed" >/dev/null
  mv "$WORK/installed" "$TREE"
}

build_consumer() {
  "$CMAKE" -S "$HERE/consumer" -B "$WORK/build" "$@"
  "$CMAKE" --build "$WORK/build" --parallel "$(nproc)"
}

# Fails if the command loads a library from anywhere but the tree, LibTorch, the compiler or the
# system.
require_own_libraries() {
  LD_DEBUG=libs LD_DEBUG_OUTPUT=$WORK/loaded "$@"
  local library
  sed -n 's/.*calling init: //p' "$WORK"/loaded.* | tr '\n' '\0' | xargs -0 realpath >"$WORK/libraries"
  rm "$WORK"/loaded.*
  grep -qxF "$(realpath "$TREE")/lib/libfiresteel.so" "$WORK/libraries" || fail "$1 did not use the tree"
  local tree torch compiler
  tree=$(realpath "$TREE") torch=$(realpath "$LIBTORCH") compiler=$(realpath "${CXX%/bin/*}")
  while read -r library; do
    case $library in
    "$tree"/* | "${torch%/torch}"/* | "$compiler"/* | /usr/lib* | /lib*) ;;
    *) fail "$1 loaded $library" ;;
    esac
  done <"$WORK/libraries"
}

use_tree() {
  ! grep -rF -e "$BUILD" -e "$ROOT/firesteel" "$TREE/lib/cmake" || fail "the tree names the checkout"
  [[ -z $(find "$TREE" -name 'libtpu*' -o -type l) ]] || fail "the tree holds libtpu or a link"
  ! grep -E 'undefined symbol|not found' <(ldd -r "$TREE/lib/libfiresteel.so" 2>&1) ||
    fail "the library needs what LibTorch does not have"
  build_consumer -DCMAKE_PREFIX_PATH="$TREE"
  require_own_libraries "$WORK/build/consumer" "$DEVICE"
  require_own_libraries "$TREE/bin/firesteel" devices
}

check_installed() {
  install_and_move
  use_tree
}

check_archive() {
  "${CMAKE%cmake}cpack" --config "$BUILD/CPackConfig.cmake" -B "$WORK/packed"
  mkdir "$TREE"
  tar -xzf "$WORK"/packed/firesteel-*.tar.gz -C "$TREE" --strip-components 1
  use_tree
}

# With no option but LibTorch, so that it downloads what the machine lacks.
check_fetched() {
  local commit
  commit=$(git -C "$ROOT" rev-parse HEAD 2>/dev/null) || skip "this is not a git checkout"
  build_consumer -DFIRESTEEL_URL="file://$ROOT" -DFIRESTEEL_COMMIT="$commit" -DFIRESTEEL_TORCH="$LIBTORCH"
  "$WORK/build/consumer" xla
  "$CMAKE" --install "$WORK/build" --prefix "$WORK/root/app" >/dev/null
  run_with_only_glibc /app/bin/consumer xla
}

# Runs a command in $WORK/root, with nothing of this machine but glibc, /proc and /dev.
run_with_only_glibc() {
  unshare --map-root-user --mount true 2>/dev/null || skip "this machine allows no user namespaces"
  local root=$WORK/root loader libc name
  loader=$(readelf -l "$(command -v bash)" | sed -n 's/.*interpreter: \(.*\)]/\1/p')
  libc=$(ldd "$(command -v bash)" | awk '$1 == "libc.so.6" { print $3 }')
  mkdir -p "$root"/{proc,dev}
  cp --parents --dereference "$loader" "$root"
  for name in c m dl rt pthread util; do cp --parents --dereference "${libc%/*}/lib$name".so.? "$root"; done
  # shellcheck disable=SC2016
  unshare --map-root-user --mount sh -ec 'mount --rbind /proc "$0/proc"; mount --rbind /dev "$0/dev"
    exec env -i "$(command -v unshare)" --root "$0" "$@"' "$root" "$@"
}

check_deployed() {
  install_and_move
  build_consumer -DCMAKE_PREFIX_PATH="$TREE"
  "$CMAKE" --install "$WORK/build" --prefix "$WORK/root/app" >/dev/null
  du -sm "$WORK"/root/app/lib/{libfiresteel.so,firesteel} "$WORK/root/app"
  run_with_only_glibc /app/bin/consumer cpu
  run_with_only_glibc /app/bin/consumer "$DEVICE"
  rm -r "$WORK/root"

  "$CMAKE" --install "$BUILD" --prefix "$TREE" --component libtorch >/dev/null
  mkdir "$WORK/root"
  mv "$TREE" "$WORK/root/tree"
  run_with_only_glibc /tree/bin/firesteel devices
}

check_mismatch() {
  local output status=0
  output=$(LD_PRELOAD=$BUILD/tests/package/libother_libtorch.so "$BUILD/bin/firesteel" --version 2>&1) ||
    status=$?
  [[ $status == 127 && $output == *"built with LibTorch 2."*"that was loaded is 2.10. "* ]] ||
    fail "expected a message and the status 127, got $status and:" "$output"
}

# Each export is Firesteel's, and an installed header or internal_exports.txt has its outermost name.
check_exports() {
  install_and_move
  nm --dynamic --defined-only --extern-only --format=just-symbols "$TREE/lib/libfiresteel.so" \
    >"$WORK/symbols"
  ! grep -Ev '^_Z[A-Za-z0-9_]{0,12}N[KRO]*9firesteel' "$WORK/symbols" || fail "these are not Firesteel's"
  grep -rhv '^ *//' "$TREE/include" | grep -Eo '\w+' | sort -u >"$WORK/public"
  # A mangled name is a row of lengths, each with that many characters.
  awk '{
    rest = substr($0, index($0, "9firesteel") + 10)
    while (match(rest, /^[0-9]+/)) {
      size = substr(rest, 1, RLENGTH) + 0
      name = substr(rest, RLENGTH + 1, size)
      rest = substr(rest, RLENGTH + 1 + size)
      if (name !~ /^(detail|cuda|xla|pjrt|onnx)$/) { print name; break }
    }
  }' "$WORK/symbols" | sort -u >"$WORK/names"
  grep -qx EngineBase "$WORK/names" || fail "the exports were not understood"
  diff <(grep -v -e '^#' -e '^$' "$HERE/internal_exports.txt" | sort) <(comm -23 "$WORK/names" "$WORK/public") ||
    fail "exports that no installed header has (>) must be those of internal_exports.txt (<)"
}

check_headers() {
  install_and_move
  cd "$TREE/include"
  # shellcheck disable=SC2016
  find firesteel -name '*.h' -print0 | xargs -0 -n 1 -P "$(nproc)" sh -c 'echo "#include <$0>" |
    "$CXX" -std=c++20 -fsyntax-only -Wall -Wextra -Wno-missing-field-initializers -Werror -I . \
      -isystem "$LIBTORCH/include" -isystem "$LIBTORCH/include/torch/csrc/api/include" -x c++ -'
  echo "$(find firesteel -name '*.h' | wc -l) headers compile alone"
}

"check_$1"
