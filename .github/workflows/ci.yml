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
      - name: Restore the tools and the data
        id: deps
        uses: actions/cache/restore@v4
        with:
          path: .deps
          key: deps-newest
          restore-keys: deps-
      - name: Restore the compiler's and the linter's results
        uses: actions/cache/restore@v4
        with:
          path: |
            build/ccache
            build/pinned/tidy
          key: build-${{ github.sha }}
          restore-keys: build-
      # Its limit is below the job's, so that a run that hangs leaves time to save the caches.
      - run: .ci/run
        timeout-minutes: 80
      # The key names what is installed, so a set-up that failed halfway is replaced by a whole one.
      - name: Save the tools and the data
        if: always() && steps.deps.outputs.cache-matched-key != format('deps-{0}', hashFiles('.deps/stamps/*'))
        uses: actions/cache/save@v4
        with:
          path: .deps
          key: deps-${{ hashFiles('.deps/stamps/*') }}
      - name: Save the compiler's and the linter's results
        if: always()
        uses: actions/cache/save@v4
        with:
          path: |
            build/ccache
            build/pinned/tidy
          key: build-${{ github.sha }}-${{ github.run_id }}-${{ github.run_attempt }}
