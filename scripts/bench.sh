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

bench_xla() {
  if [[ $(value_of --tpu "$@") ]]; then need_libtpu "bench xla --tpu"; fi
  if [[ $(value_of --gpu "$@") || -z $(value_of --tpu "$@") ]]; then need_cuda_plugin gpucompiler "bench xla"; fi
  need_test_tools
  need jax
  build firesteel_cli bench_xla
  FIRESTEEL_BUILD_DIR=$BUILD exec python3 -B "$ROOT/benchmarks/xla/compare.py" "$@"
}

run_bench() {
  [[ $* != products ]] || bench_products
  [[ ${1:-} != xla ]] || bench_xla "${@:2}"
  local environments name
  environments=$("${COMPARE[@]}" "$@" --list-environments)
  need_test_tools
  # compare.py reports a peer that is missing, and measures the others.
  for name in $environments; do want "$name"; done
  build bench_steps
  have g++ || export CXX=${CXX:-$TORCH/bin/clang++} # For torch.compile.
  FIRESTEEL_BUILD_DIR=$BUILD exec "${COMPARE[@]}" "$@"
}
