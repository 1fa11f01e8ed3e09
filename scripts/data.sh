# shellcheck shell=bash
# Provides Fashion-MNIST (Zalando Research, MIT licence), and names its folder in $FIRESTEEL_DATA.

DEBIAN_DATA=usr/share/datasets/fashion-mnist
PUBLISHER=https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion

# Of the unpacked files, since Debian may compress them anew.
declare -A DATA_CHECKSUMS=(
  ["train-images-idx3-ubyte"]=c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
  ["train-labels-idx1-ubyte"]=bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
  ["t10k-images-idx3-ubyte"]=5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  ["t10k-labels-idx1-ubyte"]=0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
)

need_data() {
  [[ ${FIRESTEEL_DATA:-} ]] || need fashion-mnist
  use_installed_data
}

want_data() {
  [[ ${FIRESTEEL_DATA:-} ]] || want fashion-mnist
  use_installed_data
}

use_installed_data() { export FIRESTEEL_DATA=${FIRESTEEL_DATA:-$DEPS/fashion-mnist}; }

fetch_data() {
  local folder=$1 source
  for source in installed_package debian_package publisher; do
    rm -rf "$folder"
    mkdir -p "$folder"
    if "data_from_$source" "$folder" && data_is_whole "$folder"; then
      rm -rf "$folder.downloads"
      return
    fi
  done
  refuse "neither Debian's dataset-fashion-mnist nor $PUBLISHER gave it whole." \
    "Put its four files in a folder, and pass --data FOLDER or set FIRESTEEL_DATA"
}

data_is_whole() {
  local name sum
  for name in "${!DATA_CHECKSUMS[@]}"; do
    sum=$(gzip -dc "$1/$name.gz" | sha256sum) || true
    [[ $sum == "${DATA_CHECKSUMS[$name]}"* ]] && continue
    say "$name.gz is short or corrupt: expected SHA-256 ${DATA_CHECKSUMS[$name]}, got ${sum%% *}"
    return 1
  done
}

data_from_installed_package() { cp "/$DEBIAN_DATA"/*-ubyte.gz "$1" 2>/dev/null; }

data_from_debian_package() {
  unpack_debian_package dataset-fashion-mnist "$1.downloads" &&
    cp "$1.downloads/unpacked/$DEBIAN_DATA"/*-ubyte.gz "$1"
}

data_from_publisher() {
  local name
  for name in "${!DATA_CHECKSUMS[@]}"; do
    python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])' \
      "$PUBLISHER/$name.gz" "$1/$name.gz" || return
  done
}
