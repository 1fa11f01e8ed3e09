firesteel_test(weights SOURCES
  deep_value_test.cpp file_test.cpp module_state_test.cpp weights_test.cpp)

add_executable(read_files read_files.cpp)
firesteel_test_defaults(read_files)
firesteel_python_test(weights.python cpu tests/weights
  --ignore tests/weights/test_adapters.py --ignore tests/weights/test_frameworks.py)
firesteel_python_test(weights.frameworks.full "cpu;full;needs-models" tests/weights/test_frameworks.py)

add_executable(adapt_exported adapt_exported.cpp)
firesteel_test_defaults(adapt_exported)
firesteel_python_test(weights.adapters "cpu;needs-models" tests/weights/test_adapters.py)

firesteel_fuzzer(weights SOURCES fuzz_weights.cpp
  READERS core/planning core/thread_state core/value core/tensors/host_tensor io/durable_file
    io/input_file io/json io/memory io/number_text io/process/forks io/process/private_descriptor
    formats/checksum formats/npy formats/safetensors_* formats/state_codec formats/zip
    formats/torch/* checkpoint/file/* checkpoint/modules/weights
  LIBRARIES firesteel_xxhash nlohmann_json::nlohmann_json ZLIB::ZLIB
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds ${PROJECT_SOURCE_DIR}/tests/checkpoint/format1)
