# shellcheck shell=bash
# The checks that need a build of their own: the sanitizers, and the other compilers and LibTorches.

run_sanitize() {
  uses_pinned_torch || die "sanitize needs the pinned compiler; unset FIRESTEEL_TORCH"
  local targets=(cli/all examples/all tests/all) chosen=()
  case ${1:-} in
  address) PRESET=asan ;;
  thread) PRESET=tsan targets=(threaded_tests) chosen=(--label-regex threads) ;;
  *) die "expected sanitize address or sanitize thread, got '${1:-}'" ;;
  esac
  BUILD=$ROOT/build/$PRESET
  need_test_tools
  need symbolizer
  PATH=$PATH:$DEPS/symbolizer/bin
  chosen+=(--label-exclude 'full|package' "${@:2}")
  configure
  provide_for_tests "${chosen[@]}"
  build "${targets[@]}"
  run_ctest "${chosen[@]}"
}

MATRIX_CELLS=({gcc12,clang}-{2.11-cuda,2.14-cpu,2.14-cuda})

use_compiler() {
  if [[ $1 == gcc12 ]] && have g++-12; then
    CXX=$(command -v g++-12)
  else
    need "$1"
    if [[ $1 == gcc12 ]]; then CXX=$DEPS/$1/bin/g++; else CXX=$DEPS/$1/bin/clang++; fi
  fi
  export CXX
}

use_libtorch() {
  local name=libtorch-$1
  [[ $1 == 2.14-cpu ]] && name=toolchain
  need "$name"
  TORCH=$DEPS/$name
  [[ $1 == *-cuda ]] && TORCH=$TORCH/lib/python3.13/site-packages/torch
  export FIRESTEEL_TORCH=$TORCH
}

# check_cell CELL [QUICK]
check_cell() {
  use_compiler "${1%%-*}"
  use_libtorch "${1#*-}"
  PRESET=matrix BUILD=$ROOT/build/matrix/$1
  need_test_tools
  configure
  if [[ $2 ]]; then
    build firesteel_cli other_libtorch
    run_ctest --label-exclude full --label-regex package
  else
    need_data
    build all
    run_ctest --label-exclude full
  fi
}

run_matrix() {
  local quick='' cell cells=() results=() status=0
  for cell in "$@"; do
    if [[ $cell == --quick ]]; then
      quick=yes
    elif [[ " ${MATRIX_CELLS[*]} " == *" $cell "* ]]; then
      cells+=("$cell")
    else
      die "expected --quick or some of ${MATRIX_CELLS[*]}, got '$cell'"
    fi
  done
  ((${#cells[@]})) || cells=("${MATRIX_CELLS[@]}")
  for cell in "${cells[@]}"; do
    say "checking $cell"
    # As a job, since within a condition a failed command would not end it.
    check_cell "$cell" "$quick" &
    if wait $!; then results+=("$cell passed"); else results+=("$cell FAILED") status=1; fi
  done
  printf '%s\n' "${results[@]}"
  return $status
}
