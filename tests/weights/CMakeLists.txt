firesteel_test(weights SOURCES
  deep_value_test.cpp file_test.cpp module_state_test.cpp weights_test.cpp)

add_executable(read_files read_files.cpp)
firesteel_test_defaults(read_files)
firesteel_python_test(weights.python cpu tests/weights --ignore tests/weights/test_frameworks.py)
firesteel_python_test(weights.frameworks.full "cpu;full;needs-models" tests/weights/test_frameworks.py)

set(readers
  core/durable_file.cpp core/error.cpp core/host_tensor.cpp core/input_file.cpp core/planning.cpp
  core/step_boundary.cpp core/value.cpp
  formats/memory.cpp formats/pickle.cpp formats/torch_file.cpp formats/torch_pickle.cpp
  formats/torch_tensors.cpp formats/zip.cpp
  checkpoint/checkpoint_file.cpp checkpoint/checksum.cpp formats/json.cpp
  checkpoint/safetensors_reader.cpp checkpoint/safetensors_writer.cpp checkpoint/state_codec.cpp
  checkpoint/state_layout.cpp checkpoint/weights.cpp
  data/readers/npy.cpp)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/firesteel/)
firesteel_fuzzer(weights SOURCES fuzz_weights.cpp ${readers}
  LIBRARIES firesteel_xxhash nlohmann_json::nlohmann_json ZLIB::ZLIB
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds ${PROJECT_SOURCE_DIR}/tests/checkpoint/format1)
