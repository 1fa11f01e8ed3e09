name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      CCACHE_DIR: ${{ github.workspace }}/build/ccache
    steps:
      - uses: actions/checkout@v4
      - name: Cache the tools and the data
        uses: actions/cache@v4
        with:
          path: .deps
          key: deps-${{ hashFiles('scripts/environments/*', 'scripts/packages.sh', 'scripts/data.sh') }}
          restore-keys: deps-
      - name: Cache the compiler's and the linter's results
        uses: actions/cache@v4
        with:
          path: |
            build/ccache
            build/pinned/tidy
          key: build-${{ github.sha }}
          restore-keys: build-
      - run: ./run lint
      - run: ./run test
