firesteel_test(optim SOURCES fused_test.cpp gradient_kinds_test.cpp LABELS needs-python)
set_source_files_properties(fused_test.cpp gradient_kinds_test.cpp PROPERTIES
  COMPILE_DEFINITIONS FIRESTEEL_TEST_PYTHON="${FIRESTEEL_TEST_PYTHON}")
