firesteel_test(checkpoint THREADS SOURCES
  changed_run_test.cpp edited_program_test.cpp file_test.cpp kept_work_test.cpp kept_files_test.cpp migration_test.cpp
  module_state_test.cpp optimizer_state_test.cpp place_in_data_test.cpp resume_test.cpp
  saving_test.cpp self_play_test.cpp)
firesteel_python_test(checkpoint.interop cpu tests/checkpoint/test_interop.py)
foreach(device IN ITEMS cpu xla)
  set(demo tests/checkpoint/test_demo.py -k)
  firesteel_python_test(checkpoint.demo.${device} ${device} ${demo} "${device} and not full")
  firesteel_python_test(checkpoint.demo.${device}.full "${device};full" ${demo} "${device} and full")
endforeach()

set(core
  durable_file.cpp error.cpp host_tensor.cpp input_file.cpp planning.cpp step_boundary.cpp
  value.cpp)
set(readers
  checkpoint_file.cpp checksum.cpp json.cpp pickle.cpp safetensors_reader.cpp safetensors_writer.cpp
  state_codec.cpp state_layout.cpp torch_file.cpp torch_pickle.cpp weights.cpp zip.cpp)
list(TRANSFORM core PREPEND ${PROJECT_SOURCE_DIR}/firesteel/core/)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/firesteel/checkpoint/)
firesteel_fuzzer(weights SOURCES fuzz_weights.cpp ${core} ${readers}
  LIBRARIES firesteel_xxhash nlohmann_json::nlohmann_json ZLIB::ZLIB
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds ${CMAKE_CURRENT_SOURCE_DIR}/format1)
