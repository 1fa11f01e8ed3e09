add_executable(troubled_suite troubled.cpp)
firesteel_test_defaults(troubled_suite)
target_link_libraries(troubled_suite PRIVATE firesteel_test_support)

firesteel_python_test(setup.parts cpu tests/setup/test_parts.py)
firesteel_python_test(setup.skips cpu tests/setup/test_skips.py)
firesteel_python_test(setup.gpu_check cpu tests/setup/test_gpu_check.py)
