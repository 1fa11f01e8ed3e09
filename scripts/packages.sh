# shellcheck shell=bash
# Installs conda-forge environments and wheels under .deps, with no root.

XLA_CPU_WHEEL=xla-cpu-pjrt==0.0.1
LIBTPU_WHEEL=libtpu==0.0.55
CCCL_WHEEL=nvidia-cuda-cccl==13.0.85
RATTLER_WHEEL=py-rattler==0.30.0

has_pip() { python3 -m pip --version >/dev/null 2>&1; }

# Installs scripts/environments/NAME.txt in .deps/NAME. An environment holds its own path, so the
# path is part of the recipe: a moved checkout installs it again.
need_environment() { install_environment "$1" "$DEPS"; }

# The same, for one that works from any path, and so can travel in the offline bundle.
need_portable_environment() { install_environment "$1" anywhere; }

install_environment() {
  local specs
  mapfile -t specs < <(grep -v -e '^#' -e '^$' "$ROOT/scripts/environments/$1.txt")
  install_once "$1" "$2 ${specs[*]}" create_environment "${specs[@]}"
}

# create_environment SPEC... FOLDER. A SPEC that starts with `pip:` is a wheel. The downloads stay
# until the environment is whole, so that an interrupted set-up resumes, and no longer, to save disk.
create_environment() {
  local folder=${*: -1} specs=() wheels=() spec tool
  for spec in "${@:1:$#-1}"; do
    if [[ $spec == pip:* ]]; then wheels+=("${spec#pip:}"); else specs+=("$spec"); fi
  done
  local cache=$folder.downloads
  mkdir -p "$cache"
  if tool=$(command -v micromamba || command -v mamba || command -v conda); then
    MAMBA_ROOT_PREFIX=$cache CONDA_PKGS_DIRS=$cache/packages "$tool" create --yes \
      --prefix "$folder" --override-channels --channel conda-forge "${specs[@]}" >"$cache/log" 2>&1 ||
      die "$tool failed:"$'\n'"$(tail -n 30 "$cache/log")"
  else
    install_once rattler "$RATTLER_WHEEL" install_rattler
    PYTHONPATH=$DEPS/rattler python3 "$ROOT/scripts/create_environment.py" \
      --cache "$cache" --prefix "$folder" "${specs[@]}"
  fi
  if ((${#wheels[@]})); then
    "$folder/bin/python" -m pip install --quiet --no-cache-dir --root-user-action ignore "${wheels[@]}"
  fi
  # The compiler's C library comes with 400 MB of locales that nothing reads.
  rm -rf "$cache" "$folder"/*-conda-linux-gnu/sysroot/usr/{lib64,share}/locale
}

install_rattler() {
  local python=python3
  if ! has_pip; then
    python3 -m venv "$1/venv" ||
      die "the set-up needs micromamba, mamba, conda, or Python 3.10 or later with pip; none was found"
    python=$1/venv/bin/python
  fi
  "$python" -m pip install --quiet --no-cache-dir --no-deps --target "$1" "$RATTLER_WHEEL"
}

# unpack_wheel REQUIREMENT FOLDER. For wheels that hold a plain shared library, which any Python
# can download.
unpack_wheel() {
  local python=python3
  if ! has_pip; then
    need_environment pip
    python=$DEPS/pip/bin/python
  fi
  "$python" -m pip download --quiet --no-cache-dir --no-deps --only-binary :all: \
    --python-version 3.12 --platform "manylinux2014_$(uname -m)" \
    --platform "manylinux_2_27_$(uname -m)" --platform "manylinux_2_31_$(uname -m)" \
    --dest "$2/wheel" "$1"
  "$python" -m zipfile --extract "$2"/wheel/*.whl "$2"
  rm -r "$2/wheel"
}

# unpack_debian_package NAME FOLDER: into FOLDER/unpacked. With package lists of its own, apt needs
# no root.
unpack_debian_package() {
  have apt-get && have dpkg-deb || return
  local apt=(apt-get -qq -o "Dir::State::Lists=$2/lists" -o "Dir::Cache=$2/cache"
    -o Debug::NoLocking=1 -o APT::Sandbox::User=root)
  mkdir -p "$2/lists/partial" "$2/cache"
  (
    cd "$2" || exit
    "${apt[@]}" update 2>/dev/null
    "${apt[@]}" download "$1" && dpkg-deb --extract "$1"_*.deb unpacked
  )
}

need_xla_plugin() { install_once xla "$XLA_CPU_WHEEL" unpack_wheel "$XLA_CPU_WHEEL"; }

# CUDA's headers include <nv/target>, which does not come with the torch wheel.
need_cccl() { install_once cccl "$CCCL_WHEEL" unpack_wheel "$CCCL_WHEEL"; }

# Google's network cards and disks have the same vendor, so it takes a TPU's device file too.
machine_has_tpu() {
  local root=${FIRESTEEL_TEST_ROOT:-}
  grep -qsx 0x1ae0 "$root"/sys/bus/pci/devices/*/vendor &&
    { compgen -G "$root/dev/accel[0-9]*" || compgen -G "$root/dev/vfio/[0-9]*"; } >/dev/null
}

# The TPU compiler. Google publishes it for x86-64 only.
need_libtpu() {
  [[ $(uname -m) == x86_64 ]] || return 0
  install_once libtpu "$LIBTPU_WHEEL" unpack_wheel "$LIBTPU_WHEEL"
  export TPU_LIBRARY_PATH=${TPU_LIBRARY_PATH:-$DEPS/libtpu/libtpu/libtpu.so}
}
