"""`./run gpu`: builds, tests and benchmarks on a GPU machine, in stages that have time limits."""
