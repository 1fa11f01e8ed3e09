# shellcheck shell=bash
# Makes the packages, under build/packages.

package_archive() {
  need_build_tools
  build firesteel_cli examples
  cpack --config "$BUILD/CPackConfig.cmake" -B "$1"
  rm -r "$1/_CPack_Packages"
}

package_conda() {
  need xla gloo protozero rattler-build
  PATH=$DEPS/rattler-build/bin:$PATH rattler-build build --channel conda-forge \
    --recipe "$ROOT/packaging/conda/recipe.yaml" --package-format conda:3 --output-dir "$1"
}

run_package() {
  [[ ${1:-} == archive || ${1:-} == conda ]] ||
    die "expected package archive or package conda, got '${1:-}'"
  "package_$1" "$ROOT/build/packages"
}
