# shellcheck shell=bash
# The offline bundle, and the GPU check that builds from it.

BUNDLE=$ROOT/firesteel-bundle.tar.gz

run_bundle() {
  local name names=(libraries protozero gtest xla gloo cccl fashion-mnist ignite) files=() left_out=() notes twin
  case $* in
  "") left_out=(--exclude=xla_cpu_pjrt.so --exclude=stamps/xla) ;;
  --full) names+=(cmake) ;;
  *) die "expected bundle or bundle --full, got '$*'" ;;
  esac
  for name in "${names[@]}"; do
    if [[ $name == gloo ]]; then want gloo; else need "$name"; fi
    [[ ! -d $DEPS/$name ]] || files+=(".deps/$name" ".deps/stamps/$name")
  done
  notes=$(mktemp -d)
  if ((${#left_out[@]})); then
    # In place of the stamp, a note tells the build that the plugin is missing on purpose.
    mkdir -p "$notes/.deps/xla"
    touch "$notes/.deps/xla/plugin-left-out"
    files+=(-C "$notes" .deps/xla/plugin-left-out)
  fi
  # PCRE2 comes with libraries for wider characters, with tools, and with bzip2 for those.
  for name in 'lib/libpcre2-[13p]*' 'bin/pcre2[gt]*' 'bin/b*z*' 'lib/libbz2*'; do
    left_out+=("--exclude=libraries/$name")
  done
  # Nothing links these.
  left_out+=('--exclude=libhwy_contrib*' '--exclude=libturbojpeg*' '--exclude=libitm*' '--exclude=libquadmath*')
  # Two parts bring the compiler's runtime, and tar stores files that are linked once.
  for name in "$DEPS"/gtest/lib/lib*; do
    twin=$DEPS/libraries/lib/${name##*/}
    if [[ ! -L $name && ! $name -ef $twin ]] && cmp -s "$name" "$twin"; then ln -f "$twin" "$name"; fi
  done
  tar -czf "$BUNDLE.partial" -C "$ROOT" --exclude=share/doc --exclude=man --exclude=__pycache__ \
    "${left_out[@]}" "${files[@]}"
  rm -r "$notes"
  mv "$BUNDLE.partial" "$BUNDLE"
  say "wrote ${BUNDLE##*/} ($(du -m --apparent-size "$BUNDLE" | cut -f1) MiB);" \
    "take it to the checkout on the other machine"
}

unpack_bundle() {
  local stamp=$DEPS/stamps/bundle sum
  sum=$(cksum <"$BUNDLE")
  is_installed "$DEPS" "$stamp" "$sum" && return
  say "unpacking ${BUNDLE##*/}"
  mkdir -p "$DEPS"
  tar -xzf "$BUNDLE" -C "$DEPS" --strip-components 1 --no-same-owner ||
    die "${BUNDLE##*/} could not be unpacked; make it again with ./run bundle"
  printf '%s\n' "$sum" >"$stamp"
}

run_gpu() {
  (gpu_check "$@" --check-flags)
  if [[ -f $BUNDLE ]]; then
    unpack_bundle
  else
    say "there is no ${BUNDLE##*/} in the checkout, so what is missing must be downloaded"
    need libraries gtest fashion-mnist
    [[ -d /usr/include/protozero ]] || need protozero
    [[ -f $DEPS/xla/plugin-left-out ]] || need xla
    want gloo cccl ignite
  fi
  use_installed_data
  use_cuda_plugin_of gpuruntime
  CMAKE_BUILD_PARALLEL_LEVEL=$(job_count) gpu_check "$@"
}

gpu_check() {
  PYTHONPATH=$ROOT/scripts${PYTHONPATH:+:$PYTHONPATH} exec "${FIRESTEEL_PYTHON:-python3}" -B -m gpu_check "$@"
}
