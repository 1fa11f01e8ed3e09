# shellcheck shell=bash
# On a machine with an NVIDIA GPU, puts a CUDA LibTorch and its build in place of the pinned ones.

CUDA_BUILD=$ROOT/build/cuda
# The pinned clang would take the headers of the LibTorch beside it.
CUDA_PARTS=(libtorch-2.14-cuda clang cmake cccl)

# check_driver INDEX VARIABLE: see check_driver.py.
check_driver() {
  have python3 || { echo "the set-up needs python3 on PATH" && return 3; }
  python3 -B "$ROOT/scripts/check_driver.py" "$@"
}

# need_xla_on_gpu JOB
need_xla_on_gpu() {
  local cause
  [[ ${FIRESTEEL_XLA_CUDA_PLUGIN:-} ]] || cause=$(check_driver 0 FIRESTEEL_XLA_CUDA_PLUGIN) ||
    die "$1 is not possible: $cause"
  need_cuda_plugin gpuruntime "$1"
}

install_cuda_parts() {
  local name
  [[ -f $DEPS/stamps/libtorch-2.14-cuda ]] || say "a LibTorch for the GPU takes about 7 GB of disk"
  for name in "${CUDA_PARTS[@]}"; do
    install_part "$name" || {
      echo "could not install $name: $(problem_with "$name")"
      return 1
    }
  done
}

# CMakePresets.json has the same paths.
use_cuda_build() {
  PRESET=cuda BUILD=$CUDA_BUILD PREFIX=$CUDA_BUILD/prefix
  TORCH=$DEPS/libtorch-2.14-cuda/lib/python3.13/site-packages/torch
  COMPILERS=$DEPS/clang/bin
}

# choose_libtorch DEVICE: for a command that trains there. DEVICE is as for the demo's --device.
# Once the CUDA build exists it serves the other devices too, also on a node of a cluster that has no GPU.
choose_libtorch() {
  # Elsewhere the pinned set-up refuses, and names FIRESTEEL_TORCH.
  { uses_pinned_torch && [[ $(uname -m) == x86_64 ]]; } || return 0
  local cause status=0
  if [[ $1 == cuda* ]]; then
    [[ $1 =~ ^cuda(:([0-9]+))?$ ]] || die "expected cuda, with an optional index as in cuda:1, got '$1'"
    cause=$(check_driver "${BASH_REMATCH[2]:-0}" FIRESTEEL_TORCH && install_cuda_parts) ||
      die "cannot train on $1: $cause"
    use_cuda_build
  elif xla_runs_on_gpu; then
    return 0 # XLA's plugin would get the cuBLAS that a CUDA LibTorch has loaded, and not its own.
  elif [[ -d $CUDA_BUILD ]]; then
    use_cuda_build
  elif [[ $1 == auto ]] && ! xla_runs_on_tpu; then
    cause=$(check_driver 0 FIRESTEEL_TORCH && install_cuda_parts) || status=$?
    if ((status == 0)); then use_cuda_build; fi
    if ((status == 1)); then say "going on without CUDA: $cause"; fi
  fi
}
