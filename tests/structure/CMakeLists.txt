firesteel_python_test(structure cpu tests/structure)
