# shellcheck shell=bash
# Provides Gloo's headers, which LibTorch's own include. Gloo's code is in LibTorch already.

need_gloo() {
  install_once gloo "libgloo-dev 1" fetch_gloo
  [[ -d $DEPS/gloo/include/gloo || -d /usr/include/gloo ]] ||
    say "Gloo's headers (Debian's libgloo-dev) are missing, so this build trains in one process." \
      "To try again, remove .deps/gloo"
}

fetch_gloo() {
  local folder=$1 work=$1.downloads
  mkdir -p "$folder/include"
  if unpack_debian_package libgloo-dev "$work"; then
    cp -r "$work/unpacked/usr/include/gloo" "$folder/include"
    cp "$work/unpacked/usr/share/doc/libgloo-dev/copyright" "$folder" || true
    rm -f "$BUILD/configured"
  fi
  rm -rf "$work"
}
