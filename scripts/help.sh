# shellcheck shell=bash
# What `./run --help` and `./run COMMAND --help` print. Neither installs anything.

# asks_for_help COMMAND ARGUMENT...: the flags after the program of `exec` are that program's.
asks_for_help() {
  local word words=("${@:2}")
  [[ $1 == exec ]] && words=("${@:2:1}")
  for word in "${words[@]}"; do
    [[ $word == --help || $word == -h ]] && return
  done
  return 1
}

usage() {
  cat <<'END'
usage: ./run COMMAND

Each command first installs what it lacks, under .deps, and builds what is stale.
On a machine with an NVIDIA GPU, demo and exec take a CUDA LibTorch.
FIRESTEEL_TORCH=PREFIX builds against that LibTorch, with the system's compiler.

Commands:
  demo      train on Fashion-MNIST
  test      run the tests
  lint      run the formatters, the linters and the type checker
  bench     time a training step beside its peers
  exec      run a command with the tools, the examples and an installed Firesteel
  docs      write the API reference
  bundle    pack what a machine with no network needs
  gpu       build, test and benchmark on a GPU, with no network
  package   make an archive or a conda package
  sanitize  run the tests under a sanitizer
  matrix    build and test with each compiler and LibTorch

Example: ./run demo --help
END
}

# The flags are read from the program's source, since building it to ask would take minutes.
help_demo() {
  printf '%s\n\n' 'usage: ./run demo [FLAGS]' \
    'Trains a small CNN on Fashion-MNIST. Started again with the same --out, it resumes.'
  tr -d '\n' <"$ROOT/examples/fashion_mnist/flags.cpp" | grep -Eo '"--[a-z-]+",[^"]*"[^"]*"' |
    awk -F'"' '{ printf "  %-20s%s\n", $2, $4 }'
  printf '\n%s\n' 'Example: ./run demo --device xla --amp bf16 --epochs 1'
}

help_test() {
  cat <<'END'
usage: ./run test [--full] [CTEST FLAGS]

Runs the tests. --full adds the slow ones: whole examples, the operator database, fuzzers and soaks.
Choose tests with --tests-regex NAME, or with --label-regex cpu|xla|cuda. The end of the run lists
what was skipped, and why.

Example: ./run test --tests-regex checkpoint --label-regex xla
END
}

help_lint() {
  cat <<'END'
usage: ./run lint

Runs clang-format, ruff, mypy, ShellCheck and clang-tidy. It changes no file.

Example: ./run lint
END
}

help_bench() {
  if [[ ${1:-} == xla ]]; then python3 -B "$ROOT/benchmarks/xla/compare.py" --help; else "${COMPARE[@]}" --help; fi
}

help_exec() {
  cat <<'END'
usage: ./run exec COMMAND...

Runs COMMAND with the compiler, CMake, Python, `firesteel` and the examples on PATH.
$FIRESTEEL_PREFIX is an installed Firesteel, and $CMAKE_PREFIX_PATH finds it and LibTorch.

Example: ./run exec firesteel devices
END
}

help_docs() {
  cat <<'END'
usage: ./run docs

Writes the API reference from the headers to build/reference, and prints the page to open.

Example: ./run docs
END
}

help_bundle() {
  cat <<'END'
usage: ./run bundle [--full]

Packs the libraries, the data and Ignite into firesteel-bundle.tar.gz, for a machine with no network
and its own LibTorch. --full adds CMake and XLA's CPU plugin.

Example: ./run bundle --full
END
}

help_gpu() { gpu_check --help; }

help_package() {
  cat <<'END'
usage: ./run package archive|conda

Makes a CPack archive or a conda package, in build/packages.

Example: ./run package archive
END
}

help_sanitize() {
  cat <<'END'
usage: ./run sanitize address|thread [CTEST FLAGS]

Runs the tests under ASan and UBSan, or those of the threaded parts under TSan, in a build of their
own. Choose tests with --tests-regex NAME.

Example: ./run sanitize address --tests-regex engine
END
}

help_matrix() {
  cat <<END
usage: ./run matrix [--quick] [CELL...]

Builds and tests with each compiler and LibTorch. --quick runs only the tests of the package.
The cells, by default all:
$(printf '  %s\n' "${MATRIX_CELLS[@]}")

Example: ./run matrix --quick ${MATRIX_CELLS[0]}
END
}
