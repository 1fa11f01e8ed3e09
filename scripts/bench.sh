# shellcheck shell=bash
# Installs the peers that a benchmark names, and runs it.

COMPARE=(python3 -B "$ROOT/benchmarks/steps/compare.py")

bench_products() {
  uses_pinned_torch || die "the products need the oneDNN of the pinned LibTorch; unset FIRESTEEL_TORCH"
  need_test_tools
  need libxsmm
  configure
  build bench_products
  exec "$BUILD/bin/bench_products"
}

run_bench() {
  [[ $* != products ]] || bench_products
  local environments name
  environments=$("${COMPARE[@]}" "$@" --list-environments)
  need_test_tools
  # compare.py reports a peer that is missing, and measures the others.
  for name in $environments; do want "$name"; done
  build bench_steps
  have g++ || export CXX=${CXX:-$TORCH/bin/clang++} # For torch.compile.
  FIRESTEEL_BUILD_DIR=$BUILD exec "${COMPARE[@]}" "$@"
}
