# For rattler-build. `./run package conda` builds and tests it.

context:
  version: 0.1.0
  libtorch: "2.14"

package:
  name: firesteel
  version: ${{ version }}

source:
  - path: ../..
    target_directory: firesteel
  # The unpacked xla-cpu-pjrt wheel, which conda-forge lacks.
  - path: ../../.deps/xla
    target_directory: xla
    use_gitignore: false
  # Gloo's headers, which conda-forge's LibTorch leaves out.
  - path: ../../.deps/gloo
    target_directory: gloo
    use_gitignore: false
  # protozero's headers, which conda-forge lacks.
  - path: ../../.deps/protozero
    target_directory: protozero
    use_gitignore: false

build:
  number: 0
  script: |
    cmake -S firesteel -B build -G Ninja ${CMAKE_ARGS} -DCMAKE_BUILD_TYPE=Release \
      -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" -DCMAKE_INSTALL_PREFIX="$PREFIX" \
      -DCMAKE_INSTALL_LIBDIR=lib -DFIRESTEEL_TORCH="$PREFIX" -DFIRESTEEL_XLA_ROOT="$SRC_DIR/xla" \
      -DFIRESTEEL_GLOO_INCLUDE_DIR="$SRC_DIR/gloo/include" -DFIRESTEEL_FETCH=OFF \
      -DFIRESTEEL_PROTOZERO_INCLUDE_DIR="$SRC_DIR/protozero/include" -DFIRESTEEL_BUILD_EXAMPLES=OFF
    cmake --build build --parallel "$CPU_COUNT"
    cmake --install build
  dynamic_linking:
    # The build sets relative paths itself, and the plugin must stay as it was published.
    binary_relocation: [bin/*, lib/libfiresteel.so, lib/firesteel/libfiresteel_check.so]
    rpaths: [lib/, lib/firesteel/]

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.25
    - ninja
  host:
    - libtorch ${{ libtorch }}.* cpu*
    - cli11
    - libcurl
    - libhwy
    - libiconv
    - libjpeg-turbo
    - libmd
    - libpng
    - libtiff
    - libutf8proc
    - libwebp-base
    - nlohmann_json
    - pcre2
    - xxhash
    - zlib
  ignore_run_exports:
    from_package: [libhwy, xxhash]

tests:
  - files:
      source: [firesteel/tests/package/consumer/]
    requirements:
      run:
        - ${{ compiler('cxx') }}
        - libtorch * cpu*
        - cmake
        - ninja
    script:
      - firesteel devices
      - grep -q '"libcurl' "$PREFIX"/conda-meta/firesteel-*.json
      - cmake -S firesteel/tests/package/consumer -B consumer -G Ninja
      - cmake --build consumer
      - consumer/consumer xla
      - firesteel launch --nproc 2 -- consumer/consumer cpu

about:
  summary: The training library for LibTorch, on CPU, CUDA and TPU
  license: Apache-2.0
  license_file: [firesteel/LICENSE, firesteel/packaging/THIRD_PARTY.md]
