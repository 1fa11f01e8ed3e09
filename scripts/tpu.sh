# shellcheck shell=bash
# Provides libtpu, the TPU's runtime and compiler, and names it in $TPU_LIBRARY_PATH.

# Google's network cards and disks have the same vendor, so it takes a TPU's device file too.
machine_has_tpu() {
  local root=${FIRESTEEL_TEST_ROOT:-}
  grep -qsx 0x1ae0 "$root"/sys/bus/pci/devices/*/vendor &&
    { compgen -G "$root/dev/accel[0-9]*" || compgen -G "$root/dev/vfio/[0-9]*"; } >/dev/null
}

xla_runs_on_tpu() {
  if [[ ${PJRT_DEVICE:-} ]]; then [[ $PJRT_DEVICE == TPU ]]; else machine_has_tpu; fi
}

# Takes the copy that an earlier command installed, if there is one.
use_installed_libtpu() {
  [[ ${TPU_LIBRARY_PATH:-} || ! -f $DEPS/stamps/libtpu || ! -d $DEPS/libtpu ]] ||
    export TPU_LIBRARY_PATH=$DEPS/libtpu/libtpu/libtpu.so
}

want_libtpu() {
  [[ ${TPU_LIBRARY_PATH:-} ]] || want libtpu
  use_installed_libtpu
}

# need_libtpu JOB
need_libtpu() {
  [[ ${TPU_LIBRARY_PATH:-} ]] || install_part libtpu ||
    die "$1 needs libtpu, which could not be installed ($(problem_with libtpu))." \
      "Set TPU_LIBRARY_PATH to the path of a libtpu.so"
  use_installed_libtpu
}
