# shellcheck shell=bash
# The parts that commands install under .deps. A command calls `need` for a part that it cannot do
# without, and `want` for one whose absence only narrows what it does.

source "$ROOT/scripts/packages.sh"
source "$ROOT/scripts/data.sh"

# XLA's CUDA plugin, with NVIDIA's assembler, its library of device functions, and the CUDA runtime
# that the plugin loads at once.
GPU_COMPILER="jax-cuda13-pjrt==0.10.0 nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88
  nvidia-cuda-runtime==13.0.96"

declare -A WHEELS=(
  [cccl]=nvidia-cuda-cccl==13.0.85 # CUDA's headers include its <nv/target>; the torch wheel lacks it.
  [gpucompiler]=$GPU_COMPILER
  # With the libraries that the plugin loads from beside itself, to run what it has compiled. cuBLAS
  # before 13.2 can corrupt memory on Blackwell.
  [gpuruntime]="$GPU_COMPILER nvidia-cublas==13.2.2.2 nvidia-cuda-cupti==13.0.85
    nvidia-cuda-nvrtc==13.0.88 nvidia-cudnn-cu13==9.19.0.56
    nvidia-cufft==12.0.0.61 nvidia-cusolver==12.0.4.66 nvidia-cusparse==12.6.3.3
    nvidia-nccl-cu13==2.28.9 nvidia-nvjitlink==13.0.88 nvidia-nvshmem-cu13==3.4.5"
  [ignite]="pytorch-ignite==0.5.2 packaging==25.0"
  [libtpu]=libtpu==0.0.55
  [rattler]=py-rattler==0.30.0 # The conda client.
  [xla]=xla-cpu-pjrt==0.0.1
)

# need NAME...
need() {
  local name
  for name; do
    install_part "$name" || die "could not install $name: $(problem_with "$name")"
  done
}

# want NAME...
want() {
  local name
  for name; do
    install_part "$name" || say "going on without $name, which could not be installed: $(problem_with "$name")"
  done
}

# Why the part's last installation failed: the last line of its log.
problem_with() { grep . "$DEPS/logs/$1" | tail -n 1; }

# NAME is a key of WHEELS, gloo, protozero, fashion-mnist, or a file of scripts/environments.
install_part() {
  local specs place=$DEPS
  if [[ ${WHEELS[$1]:-} ]]; then
    install_once "$1" "${WHEELS[$1]}" unpack_wheels "${WHEELS[$1]}"
  elif [[ $1 == gloo || $1 == protozero ]]; then
    # conda-forge has neither. LibTorch has Gloo's code, and leaves out Gloo's headers.
    install_once "$1" "lib$1-dev 1" unpack_debian_headers "$1"
  elif [[ $1 == fashion-mnist ]]; then
    install_once fashion-mnist "fashion-mnist 1" fetch_data
  else
    mapfile -t specs < <(grep -v -e '^#' -e '^$' "$ROOT/scripts/environments/$1.txt")
    # An environment holds its own path, so a moved checkout installs it again. Those of the offline
    # bundle work from any path.
    case $1 in libraries | gtest | cmake) place=anywhere ;; esac
    install_once "$1" "$place ${specs[*]}" create_environment "${specs[@]}"
  fi
}

# install_once NAME RECIPE COMMAND...
# Runs `COMMAND... FOLDER` to fill $DEPS/NAME, unless it was filled before from the same RECIPE text.
# The stamp is written last, so an interrupted step starts again, from what it had downloaded.
# `set -e` does not hold inside COMMAND: it must return each failure, with the cause as its last line.
install_once() {
  local name=$1 recipe=$2
  shift 2
  local folder=$DEPS/$name stamp=$DEPS/stamps/$name
  is_installed "$folder" "$stamp" "$recipe" && return
  mkdir -p "$DEPS/stamps" "$DEPS/logs" || exit
  (
    flock 9
    is_installed "$folder" "$stamp" "$recipe" && exit
    say "installing $name in ${folder#"$ROOT/"}"
    rm -rf "$stamp" "$folder"
    if ! ("$@" "$folder") >"$DEPS/logs/$name" 2>&1; then
      rm -rf "$folder"
      exit 1
    fi
    printf '%s\n' "$recipe" >"$stamp"
  ) 9>"$DEPS/stamps/.$name.lock"
}

is_installed() { [[ -d $1 && -f $2 && $(<"$2") == "$3" ]]; }
