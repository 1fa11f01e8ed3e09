set(twins tests/benchmarks/test_twins.py)
firesteel_python_test(benchmarks cpu tests/benchmarks/test_tables.py ${twins} -m "not full")
firesteel_python_test(benchmarks.full "cpu;full;needs-jax" ${twins} -m full)
