firesteel_test(xla_operators DEVICES xla LABELS optimized SLOW
  SOURCES aliasing_test.cpp attention_test.cpp models_test.cpp random_test.cpp training_ops_test.cpp)
firesteel_test(xla_runtime THREADS DEVICES xla
  SOURCES engine_test.cpp replicas_test.cpp runtime_test.cpp)

add_executable(xla_scenarios scenarios.cpp)
firesteel_test_defaults(xla_scenarios)

add_library(fake_tpu MODULE fake_tpu.cpp)
firesteel_defaults(fake_tpu)
set_target_properties(fake_tpu PROPERTIES PREFIX "")
target_compile_features(fake_tpu PRIVATE cxx_std_20)
target_include_directories(fake_tpu SYSTEM PRIVATE ${FIRESTEEL_PJRT_INCLUDE_DIR})
target_compile_definitions(fake_tpu PRIVATE FIRESTEEL_XLA_CPU_PLUGIN="${FIRESTEEL_XLA_CPU_PLUGIN}")
target_link_libraries(fake_tpu PRIVATE ${CMAKE_DL_LIBS})

# Each accelerator has lowerings of its own. programs.py gives the reason for the flags.
set(fake_tpu_cases TrainingOps.*:Models.UNet)
set(fake_cuda_cases Attention.*:${fake_tpu_cases})
foreach(plugin fake_tpu fake_cuda)
  firesteel_add_test(xla_operators.${plugin} xla ${CMAKE_COMMAND} -E env
    FIRESTEEL_XLA_PLUGIN=$<TARGET_FILE:${plugin}>
    "XLA_FLAGS=--xla_cpu_enable_fast_min_max=false --xla_cpu_experimental_ynn_fusion_type="
    $<TARGET_FILE:test_xla_operators> --device=xla
    --gtest_brief=1 --gtest_filter=${${plugin}_cases})
endforeach()

firesteel_python_test(xla_replicas xla tests/xla/replicas_test.py)
firesteel_python_test(xla_process "xla;optimized" tests/xla/process_test.py)
firesteel_python_test(xla_programs "xla;needs-gpucompiler" tests/xla/programs_test.py)
set(conformance tests/xla/conformance_test.py -s -k)
firesteel_python_test(xla_conformance "xla;needs-libtpu" ${conformance} "sample and not for_gpu")
firesteel_python_test(xla_conformance.gpu "xla;needs-gpucompiler" ${conformance} "sample and for_gpu")
firesteel_python_test(xla_conformance.full "xla;full;needs-libtpu" ${conformance} "whole and not for_gpu")
firesteel_python_test(xla_conformance.gpu.full "xla;full;needs-gpucompiler" ${conformance} "whole and for_gpu")
set_tests_properties(xla_conformance.full xla_conformance.gpu.full PROPERTIES TIMEOUT 14400)

firesteel_python_test(xla_memory.full "xla;full;needs-gpucompiler;needs-jax" tests/xla/memory_test.py)
firesteel_python_test(xla_pretrained.full "xla;full;needs-models" tests/xla/pretrained_test.py)
