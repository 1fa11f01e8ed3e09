# shellcheck shell=bash
# Runs the tests of a build.

# Most tests run each of XLA's programs once, on a few numbers. With these it compiles them several
# times as fast. cmake/Tests.cmake says which tests do without.
QUICK_XLA=(--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true
  --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1)

run_test() {
  local filter=(--label-exclude full) targets=(all)
  if [[ ${1:-} == --full ]]; then
    shift
    filter=()
    targets+=(fuzzers)
  elif ! xla_runs_on_tpu && ! xla_runs_on_gpu; then
    export XLA_FLAGS=${XLA_FLAGS-${QUICK_XLA[*]}}
  fi
  need_test_tools
  configure
  provide_for_tests "${filter[@]}" "$@"
  build "${targets[@]}"
  run_ctest "${filter[@]}" "$@"
}

need_test_tools() {
  need_build_tools
  need gtest
  # Without Gloo the distributed suites are skipped, which CI must not pass over.
  [[ -z ${CI:-} || -d /usr/include/gloo ]] || need gloo
  BUILD_TESTS=yes
}

# provide_for_tests CTEST_FLAG...: installs the parts that the chosen tests name, in labels such as
# `needs-trackers`. A build with the user's own LibTorch may have no network, and gets only the data.
provide_for_tests() {
  need_data
  use_installed_libtpu
  if ! uses_pinned_torch; then
    use_installed_cuda_plugin
    return
  fi
  if xla_runs_on_tpu; then want_libtpu; fi
  if xla_runs_on_gpu; then need_xla_on_gpu "testing with PJRT_DEVICE=CUDA"; fi
  local part
  for part in $(ctest --test-dir "$BUILD" --show-only=json-v1 "$@" |
    sed -n 's/^ *"needs-\([a-z]*\)",\?$/\1/p' | sort -u); do
    case $part in
    python) need python ;;
    libtpu) want_libtpu ;;
    gpucompiler) want_gpu_compiler ;;
    *) want "$part" ;;
    esac
  done
}

run_ctest() {
  local status=0 log=$BUILD/Testing/Temporary/LastTest.log
  rm -f "$log"
  # One more than there are cores, since some tests mostly wait for servers and signals.
  ctest --test-dir "$BUILD" --parallel $(($(nproc) + 1)) --output-on-failure --no-tests=error "$@" ||
    status=$?
  [[ ! -f $log ]] || awk -f "$ROOT/scripts/skipped.awk" "$log"
  return $status
}
