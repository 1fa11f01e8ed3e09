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
FIRESTEEL_TORCH=PREFIX builds against that LibTorch, with the system's compiler.

Commands:
  demo      train on Fashion-MNIST
  test      run the tests
  lint      run the formatters, the linters and the type checker
  bench     time a training step beside its peers
  exec      run a command with the tools, the examples and an installed Firesteel
  docs      write the API reference
  bundle    pack what a machine with no network needs
  package   make an archive or a conda package
  sanitize  run the tests under a sanitizer
  matrix    build and test with each compiler and LibTorch

Example: ./run demo --help
END
}

help_demo() {
  cat <<'END'
usage: ./run demo [FLAGS]

Trains a small CNN on Fashion-MNIST. Started again with the same --out, it resumes.

  --device NAME         auto, cpu, cuda, xla or tpu, with an optional :INDEX
  --epochs N            passes over the data
  --limit N             use the first N samples of each split
  --batch-size N        shared by all ranks and replicas
  --seed N              for the weights, the order of the data and dropout
  --amp off|bf16|fp16   mixed precision
  --accumulate K        batches for each optimizer step
  --checkpoint-every N  in iterations
  --data DIR            the folder with the four IDX files; by default they are fetched
  --out DIR             the folder for the results; runs/DEVICE by default
  --mlflow URL          also log to this MLflow server
  --timeline            record timeline.json, for Perfetto

Example: ./run demo --device xla --amp bf16 --epochs 1
END
}

help_test() {
  cat <<'END'
usage: ./run test [--full] [CTEST FLAGS]

Runs the tests. --full adds the slow ones: whole examples, the operator database, fuzzers and soaks.
Choose tests with --tests-regex NAME, or with --label-regex cpu|xla|cuda.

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
  cat <<'END'
usage: ./run bench [FLAGS]

Times a training step beside its peers. docs/speed.md names the systems and the workloads.

  --only SYSTEM,...     by default all
  --workloads NAME,...  by default all
  --device cpu|cuda     by default cpu
  --rounds N            the turns of each system
  --json                print JSON in place of tables

Example: ./run bench --only firesteel,ignite --workloads tiny,mlp
END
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

Packs the libraries and the data into firesteel-bundle.tar.gz, for a machine with no network and
its own LibTorch. --full adds CMake and XLA's CPU plugin.

Example: ./run bundle --full
END
}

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
