# shellcheck shell=bash
# Configures, builds and installs the checkout, under build/.

uses_pinned_torch() { [[ -z ${FIRESTEEL_TORCH:-} ]]; }

if uses_pinned_torch; then
  PRESET=pinned
  TORCH=$DEPS/toolchain
  COMPILERS=$DEPS/toolchain/bin
  BUILD=$ROOT/build/pinned
else
  [[ -d $FIRESTEEL_TORCH ]] || die "expected FIRESTEEL_TORCH to be a LibTorch folder, got '$FIRESTEEL_TORCH'"
  PRESET=system
  TORCH=$(cd "$FIRESTEEL_TORCH" && pwd -P)
  BUILD=$ROOT/build/system-$(cksum <<<"$TORCH ${CXX:-}" | cut -d' ' -f1)
  export FIRESTEEL_TORCH=$TORCH
fi
PREFIX=$BUILD/prefix
BUILD_TESTS=

export CCACHE_DIR=${CCACHE_DIR:-$DEPS/ccache} CCACHE_MAXSIZE=${CCACHE_MAXSIZE:-1G}
# Without these, ccache passes over every file that uses a precompiled header.
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
export CCACHE_DEPEND=1 CCACHE_COMPILERCHECK=content

has_recent_cmake() {
  have cmake && { have ninja || have make; } &&
    printf '3.25\n%s\n' "$(cmake --version | awk 'NR == 1 { print $3 }')" | sort --version-sort --check=quiet
}

need_build_tools() {
  if [[ $PRESET == cuda ]]; then
    need "${CUDA_PARTS[@]}"
    PATH=$COMPILERS:$DEPS/cmake/bin:$PATH
  elif uses_pinned_torch; then
    need toolchain
    PATH=$COMPILERS:$PATH
  elif ! has_recent_cmake; then
    need cmake
    PATH=$DEPS/cmake/bin:$PATH
  fi
  need libraries
  [[ -d /usr/include/protozero ]] || need protozero
  # Only a build against the user's LibTorch may be offline, with the bundle that lacks XLA's plugin.
  if uses_pinned_torch || [[ ! -f $DEPS/xla/plugin-left-out ]]; then need xla; fi
  [[ -d /usr/include/gloo ]] || want gloo
}

# For the user's own CMake project.
export_build_tools() {
  if uses_pinned_torch; then export CC=$COMPILERS/clang CXX=$COMPILERS/clang++; fi
  have make || export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
}

configure() {
  local options=()
  [[ $BUILD_TESTS ]] && options+=(-DFIRESTEEL_BUILD_TESTS=ON)
  # The oracles load libfiresteel.so, so their PyTorch must be the LibTorch of the build.
  uses_pinned_torch || options+=("-DFIRESTEEL_TEST_PYTHON=${FIRESTEEL_PYTHON:-}")
  [[ -f $BUILD/CMakeCache.txt ]] || ! have ninja || options+=(-G Ninja)
  mkdir -p "$BUILD"
  (
    flock 9
    rm -f "$BUILD/configured"
    cmake -S "$ROOT" -B "$BUILD" --preset "$PRESET" "${options[@]}" >"$BUILD/configure.log" 2>&1 ||
      die "cmake failed:"$'\n'"$(tail -n 30 "$BUILD/configure.log")"
    sed -n '/^CMake Warning at/,/^Call Stack\|^$/p' "$BUILD/configure.log" >&2
    touch "$BUILD/configured" ${BUILD_TESTS:+"$BUILD/configured-tests"}
  ) 9>"$BUILD/lock"
}

# One compiler takes up to 2 GB.
job_count() {
  local by_memory
  by_memory=$(awk '/^MemTotal:/ { print int($2 / 2000000) + 1 }' /proc/meminfo)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((by_memory < $(nproc) ? by_memory : $(nproc)))}"
}

# build TARGET...
build() {
  # A moved checkout cannot use its old build.
  if [[ -f $BUILD/CMakeCache.txt ]] && ! grep -qxF "CMAKE_HOME_DIRECTORY:INTERNAL=$ROOT" "$BUILD/CMakeCache.txt"; then
    rm -rf "$BUILD"
  fi
  [[ -f $BUILD/configured && -f $BUILD/configured${BUILD_TESTS:+-tests} ]] || configure
  flock "$BUILD/lock" cmake --build "$BUILD" --parallel "$(job_count)" --target "$@" |
    { grep --line-buffered -v '^ninja: no work to do' || true; } >&2
}

install_prefix() {
  flock "$BUILD/lock" cmake --install "$BUILD" --prefix "$PREFIX" >/dev/null
}
