# shellcheck shell=bash
# Provides XLA's CUDA plugin, and names it in $FIRESTEEL_XLA_CUDA_PLUGIN. The part `gpucompiler` can
# only compile. The part `gpuruntime` has NVIDIA's libraries too, and runs programs on a GPU.

xla_runs_on_gpu() { [[ ${PJRT_DEVICE:-} == CUDA ]]; }

# Takes a copy that an earlier command installed, if there is one that can do the job.
use_installed_cuda_plugin() {
  local part parts=(gpuruntime)
  xla_runs_on_gpu || parts+=(gpucompiler)
  for part in "${parts[@]}"; do use_cuda_plugin_of "$part"; done
}

use_cuda_plugin_of() {
  [[ ${FIRESTEEL_XLA_CUDA_PLUGIN:-} || ! -f $DEPS/stamps/$1 || ! -d $DEPS/$1 ]] ||
    export FIRESTEEL_XLA_CUDA_PLUGIN=$DEPS/$1/jax_plugins/xla_cuda13/xla_cuda_plugin.so
}

# CI must not pass over the tests that compile for GPUs.
want_gpu_compiler() {
  if [[ ${CI:-} ]]; then
    need_cuda_plugin gpucompiler CI
  elif [[ -z ${FIRESTEEL_XLA_CUDA_PLUGIN:-} ]]; then
    want gpucompiler
    use_cuda_plugin_of gpucompiler
  fi
}

# need_cuda_plugin PART JOB
need_cuda_plugin() {
  [[ ${FIRESTEEL_XLA_CUDA_PLUGIN:-} ]] || install_part "$1" ||
    die "$2 needs XLA's CUDA plugin, which could not be installed ($(problem_with "$1"))." \
      "Set FIRESTEEL_XLA_CUDA_PLUGIN to the path of an xla_cuda_plugin.so"
  use_cuda_plugin_of "$1"
}
