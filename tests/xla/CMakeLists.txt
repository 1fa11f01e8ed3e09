firesteel_test(xla_operators DEVICES xla SLOW
  SOURCES aliasing_test.cpp models_test.cpp random_test.cpp training_ops_test.cpp)
firesteel_test(xla_runtime DEVICES xla SOURCES replicas_test.cpp runtime_test.cpp)

add_executable(xla_scenarios scenarios.cpp)
firesteel_test_defaults(xla_scenarios)

add_library(fake_tpu MODULE fake_tpu.cpp)
firesteel_defaults(fake_tpu)
set_target_properties(fake_tpu PROPERTIES PREFIX "")
target_compile_features(fake_tpu PRIVATE cxx_std_20)
target_include_directories(fake_tpu SYSTEM PRIVATE ${FIRESTEEL_PJRT_INCLUDE_DIR})
target_compile_definitions(fake_tpu PRIVATE FIRESTEEL_XLA_CPU_PLUGIN="${FIRESTEEL_XLA_CPU_PLUGIN}")
target_link_libraries(fake_tpu PRIVATE ${CMAKE_DL_LIBS})

firesteel_python_test(xla_process xla tests/xla/process_test.py)
firesteel_python_test(xla_conformance xla tests/xla/conformance_test.py -s -k sample)
firesteel_python_test(xla_conformance.full "xla;full" tests/xla/conformance_test.py -s -k whole)
set_tests_properties(xla_conformance.full PROPERTIES TIMEOUT 14400)

block()
  set(FIRESTEEL_TEST_PYTHON ${PROJECT_SOURCE_DIR}/.deps/models/bin/python)
  firesteel_python_test(xla_pretrained.full "xla;full" tests/xla/pretrained_test.py)
endblock()
