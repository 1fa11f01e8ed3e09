add_executable(exported_driver driver.cpp)
firesteel_test_defaults(exported_driver)
add_dependencies(cuda_tests exported_driver)

foreach(device IN ITEMS cpu xla cuda)
  firesteel_python_test(exported.graphs.${device} ${device} tests/exported/test_graphs.py -k ${device})
  set(families tests/exported/test_families.py -k ${device} -m)
  firesteel_python_test(exported.families.${device} "${device};needs-models" ${families} "not full")
  firesteel_python_test(exported.families.${device}.full "${device};full;needs-models" ${families} full)
endforeach()
firesteel_python_test(exported.module cpu
  tests/exported/test_modes.py tests/exported/test_module.py tests/exported/test_files.py)

firesteel_fuzzer(pt2 SOURCES fuzz_pt2.cpp
  READERS core/thread_state core/value io/input_file io/json io/number_text io/process/forks
    io/process/private_descriptor formats/zip formats/torch/pickle formats/pt2/* graph/model/*
  LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
