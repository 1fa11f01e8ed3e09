add_executable(troubled_suite troubled.cpp)
firesteel_test_defaults(troubled_suite)
target_link_libraries(troubled_suite PRIVATE firesteel_test_support)

add_library(fake_driver MODULE fake_driver.cpp)
firesteel_defaults(fake_driver)
target_compile_features(fake_driver PRIVATE cxx_std_20)

firesteel_python_test(setup.cuda_parts cpu tests/setup/test_cuda_parts.py)
firesteel_python_test(setup.parts cpu tests/setup/test_parts.py tests/setup/test_xla_gpu_parts.py)
firesteel_python_test(setup.skips cpu tests/setup/test_skips.py)
firesteel_python_test(setup.gpu_check cpu tests/setup/test_gpu_check.py
  tests/setup/test_gpu_stages.py)
