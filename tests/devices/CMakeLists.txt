firesteel_test(devices SOURCES backend_test.cpp device_test.cpp)

add_executable(planned_program planned_program.cpp)
firesteel_test_defaults(planned_program)

firesteel_python_test(devices_planning xla tests/devices/planning_test.py)
firesteel_python_test(devices_tpu "xla;optimized" tests/devices/tpu_test.py)
firesteel_python_test(devices_plan "xla;needs-libtpu" tests/devices/plan_test.py -k "not everywhere")
firesteel_python_test(devices_plan.full "xla;full;needs-libtpu" tests/devices/plan_test.py -k everywhere)

add_library(fake_cuda MODULE fake_cuda.cpp)
add_dependencies(fake_cuda fake_tpu)
target_include_directories(fake_cuda SYSTEM PRIVATE ${FIRESTEEL_PJRT_INCLUDE_DIR})
target_compile_definitions(fake_cuda PRIVATE FIRESTEEL_FAKE_TPU="$<TARGET_FILE:fake_tpu>")
target_link_libraries(fake_cuda PRIVATE ${CMAKE_DL_LIBS})
firesteel_defaults(fake_cuda)
target_compile_features(fake_cuda PRIVATE cxx_std_20)
set_target_properties(fake_cuda PROPERTIES PREFIX "")

firesteel_python_test(devices_gpu "xla;optimized" tests/devices/gpu_test.py)
firesteel_python_test(devices_gpu_plan "xla;needs-gpucompiler" tests/devices/gpu_plan_test.py)
