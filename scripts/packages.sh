# shellcheck shell=bash
# Fills a folder from conda-forge, from wheels or from a Debian package, with no root. Each function
# follows the rules of `install_once`.

# refuse MESSAGE...: ends an installation, with its cause.
refuse() {
  echo "$*"
  exit 1
}

# create_environment SPEC... FOLDER. A SPEC that starts with `pip:` is a wheel. The downloads stay
# until the environment is whole, so that an interrupted set-up resumes, and no longer, to save disk.
create_environment() {
  local folder=${*: -1} specs=() wheels=() spec
  for spec in "${@:1:$#-1}"; do
    if [[ $spec == pip:* ]]; then wheels+=("${spec#pip:}"); else specs+=("$spec"); fi
  done
  [[ ${specs[*]} != *=cpu_mkl* || $(uname -m) == x86_64 ]] ||
    refuse "the pinned LibTorch uses MKL, which exists only for x86-64, and this machine is $(uname -m)." \
      "Set FIRESTEEL_TORCH to a LibTorch for it, such as the torch wheel's; see docs/build.md"
  install_part rattler || refuse "$(problem_with rattler)"
  PYTHONPATH=$DEPS/rattler python3 "$ROOT/scripts/create_environment.py" --cache "$folder.downloads" \
    --channel "${FIRESTEEL_CONDA_FORGE:-conda-forge}" --prefix "$folder" "${specs[@]}" || return
  if ((${#wheels[@]})); then
    "$folder/bin/python" -m pip install --quiet --no-cache-dir --disable-pip-version-check \
      "${wheels[@]}" || return
  fi
  # The compiler's C library comes with 400 MB of locales that nothing reads.
  rm -rf "$folder.downloads" "$folder"/*-conda-linux-gnu/sysroot/usr/{lib64,share}/locale
}

# unpack_wheels "REQUIREMENT..." FOLDER. For wheels that serve every version of Python.
unpack_wheels() {
  local requirements platforms=() tag wheel
  python3 -c 'import pip, sys; sys.exit(sys.version_info < (3, 10))' ||
    refuse "the set-up needs python3 on PATH, of version 3.10 or later and with pip"
  read -ra requirements <<<"${1//$'\n'/ }"
  for tag in 2010 2014 _2_{17..31}; do platforms+=(--platform "manylinux${tag}_$(uname -m)"); done
  python3 -m pip download --quiet --no-cache-dir --disable-pip-version-check --no-deps \
    --only-binary :all: --python-version 3.12 "${platforms[@]}" --dest "$2/wheels" \
    "${requirements[@]}" || return
  for wheel in "$2"/wheels/*.whl; do python3 -m zipfile --extract "$wheel" "$2" || return; done
  # Unpacking drops the files' modes.
  find "$2" -type f -path "$2/*/bin/*" -exec chmod +x {} + && rm -r "$2/wheels"
}

# unpack_debian_package NAME FOLDER: into FOLDER/unpacked. With package lists of its own, apt needs
# no root.
unpack_debian_package() (
  { have apt-get && have dpkg-deb; } || refuse "it comes from Debian's $1, and this machine has no apt-get"
  local apt=(apt-get -qq -o "Dir::State::Lists=$2/lists" -o "Dir::Cache=$2/cache"
    -o Debug::NoLocking=1 -o APT::Sandbox::User=root)
  mkdir -p "$2/lists/partial" "$2/cache" && cd "$2" || exit
  "${apt[@]}" update
  "${apt[@]}" download "$1" && dpkg-deb --extract "$1"_*.deb unpacked
)

# unpack_debian_headers NAME FOLDER: the headers of Debian's libNAME-dev, into FOLDER/include/NAME.
unpack_debian_headers() {
  local files=$2.downloads/unpacked/usr
  unpack_debian_package "lib$1-dev" "$2.downloads" && mkdir -p "$2/include" &&
    cp -r "$files/include/$1" "$2/include" || return
  cp "$files/share/doc/lib$1-dev/copyright" "$2"
  rm -rf "$2.downloads" "$BUILD/configured"
}
